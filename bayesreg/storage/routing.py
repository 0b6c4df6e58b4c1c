"""What ``set_fit_request`` and its kin record, as plain data: scikit-learn's own record changes between releases."""

from typing import Any

import sklearn
from sklearn.utils.metadata_routing import MetadataRequest

KEY = "metadata requests"  # no attribute has this name

type Requests = dict[str, dict[str, bool | str | None]]
"""For each method, the arguments of its ``set_<method>_request``."""


def with_plain_requests(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """An object's attributes, with any record of requests replaced by `Requests` under `KEY`."""
    for name, record in state.items():
        if isinstance(record, MetadataRequest):
            setters = (own for own in dir(cls) if own.startswith("set_") and own.endswith("_request"))
            methods = (setter.removeprefix("set_").removesuffix("_request") for setter in setters)
            requests = {method: dict(getattr(record, method).requests) for method in methods}
            return {own: part for own, part in state.items() if own != name} | {KEY: requests}
    return state


def request_again(estimator: Any, requests: Requests) -> None:
    with sklearn.config_context(enable_metadata_routing=True):
        for method, aliases in requests.items():
            # A request that was never made may be for an argument that the method has since lost.
            if made := {name: alias for name, alias in aliases.items() if alias is not None}:
                getattr(estimator, f"set_{method}_request")(**made)
