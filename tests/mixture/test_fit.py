"""Fits, against scikit-learn, mclust and textbook EM."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import invwishart, multivariate_normal
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import altmin
from altmin import mixture

import textbook
from textbook import clustered, mixture_loglik

IRIS, SPECIES = datasets.load_iris(return_X_y=True)
SETS = [(IRIS, 3), (datasets.load_wine().data, 3), (datasets.load_breast_cancer().data[:, :6], 2)]
# From mclust 6.1.3: the number of parameters on iris, and the log-likelihood on each of the sets.
MCLUST = {
    "EII": (15, -401.803, -11496.287, -20052.148),
    "VII": (17, -384.317, -11183.634, -19588.529),
    "EEI": (18, -361.429, -3422.796, -6644.208),
    "VEI": (20, -339.472, -3387.248, -6578.118),
    "EVI": (24, -338.789, -3309.996, -6569.346),
    "VVI": (26, -307.181, -3294.270, -6491.050),
    "EEE": (24, -256.355, -3171.229, -3837.418),
    "VEE": (26, -237.561, -3134.091, -3519.893),
    "EVE": (30, -258.115, -3040.567, -3786.981),
    "VVE": (32, -238.043, -3015.333, -3541.358),
    "EEV": (36, -232.199, -2914.139, -3277.775),
    "VEV": (38, -186.074, -2873.712, -3129.182),
    "EVV": (42, -222.795, -2834.030, -3175.936),
    "VVV": (44, -180.186, -2788.430, -3029.245),
}


def steps(count, *arguments, **options):
    with pytest.warns(altmin.ConvergenceWarning):
        return mixture.fit(*arguments, tol=0, max_sweeps=count, accelerate=False, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("d", [1, 2, 3, 6])
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_plain_em_follows_scikit_learn(rng, kind, d):
    rows, _ = clustered(rng, 1000, d, 3, apart=2)
    eye = np.eye(d)
    precisions = {"full": [eye] * 3, "tied": eye, "diag": np.ones((3, d)), "spherical": np.ones(3)}
    start = mixture.Model([0.2, 0.3, 0.5], rows[:3], [eye] * 3)
    peer = GaussianMixture(
        3,
        covariance_type=kind,
        reg_covar=0,
        tol=0,
        max_iter=15,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=precisions[kind],
    ).fit(rows)
    model = steps(15, rows, start=start, covariance=kind)
    assert_allclose(model.means, peer.means_, atol=1e-8)
    assert_allclose(model.predict_proba(rows), peer.predict_proba(rows), atol=1e-8)
    assert_allclose(model.logpdf(rows), peer.score_samples(rows), atol=1e-8)
    assert model.bic == pytest.approx(peer.bic(rows), rel=1e-10)


@pytest.mark.parametrize("code", MCLUST)
def test_each_structure_reaches_mclust_and_keeps_its_form(code):
    n_parameters, *logliks = MCLUST[code]
    for (rows, k), loglik in zip(SETS, logliks, strict=True):
        model = mixture.fit(rows, k, covariance=code)
        assert model.loglik > loglik - 1e-3
        assert model.loglik == pytest.approx(mixture_loglik(rows, model), abs=1e-6)
    model = mixture.fit(IRIS, 3, covariance=code)
    assert model.n_parameters == n_parameters
    values = np.linalg.eigvalsh(model.covariances)
    volumes = np.prod(values, axis=1) ** 0.25
    first, second, _ = model.covariances
    assert np.allclose(volumes, volumes[0]) == (code[0] == "E")
    assert np.allclose(values / volumes[:, None], values[0] / volumes[0]) == (code[1] != "V")
    assert np.allclose(values, volumes[:, None]) == (code[1] == "I")
    assert np.allclose(first @ second, second @ first) == (code[2] != "V")
    assert (first[0, 1] == 0) == (code[2] == "I")


@pytest.mark.parametrize("seed", range(4))
def test_iris(seed):
    assert mixture.fit(IRIS, 3, seed=seed).loglik == pytest.approx(-180.185477, abs=1e-6)
    model = mixture.fit(IRIS, covariance="auto", seed=seed)
    assert (model.covariance, model.n_components, model.n_parameters) == ("VEV", 2, 26)
    assert model.loglik == pytest.approx(-215.726, abs=1e-3)
    assert model.comparison["bic"].is_monotonic_increasing


def test_icl_prefers_clusters_that_are_apart(rng):
    rows = np.r_[rng.normal(0, 1, 2000), rng.normal(0, 4, 2000), rng.normal(40, 1, 1000)]
    by_bic, by_icl = (mixture.fit(rows, range(1, 5), criterion=name) for name in ("bic", "icl"))
    assert (by_bic.n_components, by_icl.n_components) == (3, 2)
    doubt = -np.log(by_bic.predict_proba(rows).max(axis=1)).sum()
    assert by_bic.icl == pytest.approx(by_bic.bic + 2 * doubt)


@pytest.mark.parametrize("code", MCLUST)
def test_the_likelihood_never_falls_even_with_gaps(rng, code):
    rows, _ = clustered(rng, 300, 3, 3, apart=2)
    rows[rng.random(rows.shape) < 0.15] = np.nan
    model = mixture.fit(rows, start=rng.integers(3, size=300), covariance=code)
    assert np.diff(model.convergence.history).max() < 1e-9
    assert -model.convergence.history[-1] == pytest.approx(model.loglik)
    assert model.loglik == pytest.approx(mixture_loglik(rows, model))


def test_acceleration_crosses_plateaus():
    sweeps = np.zeros(2)
    for seed in range(4):
        rows, _ = clustered(np.random.default_rng(seed), 2000, 1, 3, apart=1.5)
        start = mixture.Model(np.ones(3) / 3, rows[:3], np.ones(3))
        fits = [
            mixture.fit(rows, start=start, accelerate=on, max_sweeps=10**5) for on in (False, True)
        ]
        sweeps += [fit.convergence.sweeps for fit in fits]
    assert sweeps[1] < sweeps[0] / 10


@given(seed=st.integers(0, 10**6), code=st.sampled_from(list(MCLUST)))
def test_whole_weights_equal_repeated_rows(seed, code):
    rng = np.random.default_rng(seed)
    (rows, truth), weights = clustered(rng, 200, 3, 2), rng.integers(0, 4, 200)
    weighted = mixture.fit(rows, start=truth, sample_weight=weights, covariance=code)
    repeated = mixture.fit(np.repeat(rows, weights, axis=0), start=truth, covariance=code)
    assert_allclose(weighted.covariances, repeated.covariances, atol=1e-5)
    assert weighted.bic == pytest.approx(repeated.bic)


def test_weights_that_add_up_to_one_still_choose_well(rng):
    rows, _ = clustered(rng, 500, 2, 3)
    model, plain = mixture.fit(rows, sample_weight=np.full(500, 1 / 500)), mixture.fit(rows)
    assert (model.bic, 500 * model.loglik) == pytest.approx((plain.bic, plain.loglik))


def test_one_component_with_gaps_is_the_maximum_likelihood_normal(rng):
    rows, _ = clustered(rng, 60, 3, 1)
    rows[rng.random(rows.shape) < 0.3] = np.nan
    rows = rows[~np.isnan(rows).all(axis=1)]

    def covariance(x):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = x[3:]
        return root @ root.T

    first = np.r_[np.nanmean(rows, axis=0), 1, 0, 1, 0, 0, 1]
    best = minimize(lambda x: -textbook.loglik(rows, covariance(x), x[:3]), first)
    model = mixture.fit(rows, 1)
    assert model.loglik == pytest.approx(-best.fun, abs=1e-7)
    assert_allclose(model.covariances[0], covariance(best.x), atol=1e-4)


def test_the_search_is_as_good_as_ten_runs_of_scikit_learn():
    for seed in range(8):
        rows, _ = clustered(np.random.default_rng(seed), 800, 2 + seed % 3, 5, apart=2.5)
        peer = GaussianMixture(5, n_init=10, random_state=0).fit(rows)
        assert mixture.fit(rows, 5).loglik >= 800 * peer.score(rows)


def test_a_small_cluster_among_many_rows_is_found_on_any_number_of_threads(rng):
    rows, _ = clustered(rng, 60_000, 3, 3)
    rows[:25] = 40 + rng.standard_normal((25, 3))
    model = mixture.fit(rows)
    assert (model.n_components, round(model.weights[-1] * len(rows))) == (4, 25)
    with threadpool_limits(1):
        assert_allclose(mixture.fit(rows).means, model.means, atol=1e-5)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e8), ([1e-8, 1, 1e4, 1e8], 0)]
)
def test_units_do_not_matter(scale, shift):
    model, plain = mixture.fit(IRIS * scale + shift, 3), mixture.fit(IRIS, 3)
    assert_allclose((model.means - shift) / scale, plain.means, atol=1e-5)
    change = -150 * np.log(np.broadcast_to(scale, 4)).sum()
    assert model.loglik == pytest.approx(plain.loglik + change, abs=1e-4)
    assert mixture.fit(IRIS * scale + shift).n_components == 2


@pytest.mark.parametrize("n", [400, 9000])
def test_the_order_of_rows_and_columns_does_not_matter(rng, n):
    rows, _ = clustered(rng, n, 3, 3, apart=2)
    shuffled = mixture.fit(rng.permutation(rows)[:, ::-1], 6)
    assert_allclose(shuffled.means[:, ::-1], mixture.fit(rows, 6).means, atol=1e-3)


def test_labels_start_the_fit_and_can_be_held():
    held = mixture.fit(IRIS, start=SPECIES, known=True)
    assert_allclose(held.means, [IRIS[c == SPECIES].mean(axis=0) for c in range(3)])
    few = np.where(np.arange(150) % 50 < 2, np.array(["s", "ve", "vi"])[SPECIES], None)
    model = mixture.fit(IRIS, start=few, known=True)
    assert (model.predict(IRIS) == np.array(["s", "ve", "vi"])[SPECIES]).sum() >= 145
    extra = mixture.fit(IRIS, 3, start=np.where(SPECIES == 0, 2, -1), known=True)
    assert_array_equal(extra.predict(IRIS) == 2, SPECIES == 0)
    assert adjusted_rand_score(extra.predict(IRIS), SPECIES) > 0.85


@pytest.mark.parametrize("name", ["weights", "means", "covariances"])
def test_fixed_parameters_stay_and_the_rest_are_best(rng, name):
    rows, truth = clustered(rng, 300, 2, 2, apart=3)
    model = mixture.fit(rows, start=truth, fixed=name, tol=1e-9)
    chances = model.predict_proba(rows)
    counts, offsets = chances.sum(axis=0), rows[:, None] - model.means
    best = {
        "weights": counts / 300,
        "means": chances.T @ rows / counts[:, None],
        "covariances": np.einsum("nk,nki,nkj->kij", chances / counts, offsets, offsets),
    }
    for other, value in (best | {name: getattr(truth, name)}).items():
        assert_allclose(getattr(model, other), value, atol=1e-7)


def test_the_prior_gives_the_posterior_mode(rng):
    rows = rng.standard_normal((8, 2))
    prior = mixture.Prior(shrinkage=2, dof=5, mean=[1, -1], scale=[[2, 1], [1, 3]])

    def minus_log_posterior(x):
        root = np.array([[x[2], 0], [x[3], x[4]]])
        covariance = root @ root.T
        return -(
            multivariate_normal(x[:2], covariance).logpdf(rows).sum()
            + multivariate_normal(prior.mean, covariance / 2).logpdf(x[:2])
            + invwishart(5, prior.scale).logpdf(covariance)
        )

    best, model = (
        minimize(minus_log_posterior, [0, 0, 1, 0, 1]).x,
        mixture.fit(rows, 1, prior=prior),
    )
    assert_allclose(
        [*model.means[0], *np.linalg.cholesky(model.covariances[0])[np.tril_indices(2)]],
        best,
        atol=1e-5,
    )
    history = mixture.fit(IRIS, start=np.arange(150) % 4, prior=True).convergence.history
    assert np.diff(history).max() < 1e-9


@pytest.mark.parametrize("code", ["VVV", "VEI", "EVE"])
def test_batches_and_chunks_come_close_to_the_whole_fit(rng, code):
    rows, _ = clustered(rng, 30_000, 3, 3, apart=3)
    whole = mixture.fit(rows, 3, covariance=code)
    assert mixture.fit(rows, 3, covariance=code, batch_size=500).loglik > whole.loglik - 3
    model = mixture.fit(rows[:3000], 3, covariance=code)
    first = model.logpdf(rows).sum()
    for chunk in np.split(rows[3000:], 9):
        model = model.update(chunk)
    assert whole.loglik - model.logpdf(rows).sum() < (whole.loglik - first) / 2


def test_one_component_is_updated_exactly(rng):
    rows = rng.standard_normal((90, 2)) + 1e6
    model = mixture.fit(rows[:20], 1).update(rows[20:25]).update(rows[25:])
    assert_allclose(model.covariances[0], np.cov(rows.T, bias=True), atol=1e-8)
