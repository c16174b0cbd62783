"""Works out once what follows from a template alone.

Every plan for every session needs it, and a template can have over 1 MB.
"""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from vdi_operator.api.template import Connection, TemplateSpec

T = TypeVar("T")


def once_per_template(derive: Callable[[TemplateSpec], T]) -> Callable[[TemplateSpec], T]:
    """Keeps the result for as long as that version of the template lives. Callers share it and must not change it.

    `functools.cache` would hash the whole template at each call, and keep old versions alive.
    """
    results: dict[int, T] = {}

    @wraps(derive)
    def remembered(template: TemplateSpec) -> T:
        if id(template) not in results:
            results[id(template)] = derive(template)
            weakref.finalize(template, results.pop, id(template))
        return results[id(template)]

    return remembered


@once_per_template
def connection_of(template: TemplateSpec) -> Connection:
    return template.connection
