"""Methods of a table's rows that stay lazy on a Dask table."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from altmin.core.chunks import is_lazy

Method = TypeVar("Method", bound=Callable[..., Any])


def rowwise(method: Method) -> Method:
    """For `method(self, data, **options)`, whose result for a row depends on that row alone."""

    @functools.wraps(method)
    def wrapper(self: Any, data: Any, **options: Any) -> Any:
        if not is_lazy(data):
            return method(self, data, **options)
        from altmin.io.lazy_table import LazyTable

        table, bound = LazyTable(data), functools.partial(getattr(self, method.__name__), **options)
        return table.rowwise(bound) if table.examples is None else table.aligned(bound)

    return cast(Method, wrapper)
