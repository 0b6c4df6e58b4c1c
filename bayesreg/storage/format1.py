"""Format 1, which release 0.1.0 wrote, in the terms of format 2.

Format 1 listed the attributes of that release's classes. This module is all that knows them: it sees plain records,
parts before the whole, and never a class.
"""

from typing import Any

import numpy as np

from bayesreg.storage.schema import Record, record, section
from bayesreg.terms import Array

RENAMED = {
    "regression.NoiseLevel": "model.NoiseLevel",
    "regression.Springs": "model.Springs",
    "curve.Trend": "model.Trend",
    "curve.Muted": "curve.Zero",
}
ADDED: dict[str, dict[str, Any]] = {
    "regression.RobustRegressor": {"response": None, "season": None},
    "input.Table": {"censored": None, "known": None},
    "input.Encoder": {"compact": False},
    "model.NoiseLevel": {"source": None, "learned": True},
    "supervised.Path": {"direct": False},
    "completion.MatrixCompleter": {"response": None},
    "dictionary.DictionaryLearner": {"ordinary_": None},
    "dictionary.Dictionary": {"spare": 0},
    "clustering.RobustClustering": {"kinds_": None},
    "completion.Completion": {"scales": ()},
}
"""The fields that format 1 lacks, with the values that mean what it did."""


def upgraded(old: Record) -> Record:
    """A record that format 2 has no place for stays as it is, until the regression that holds it is reached."""
    name = RENAMED.get(old.name, old.name)
    fields = ADDED.get(name, {}) | old.fields
    if name == "input.Table":
        fields["encoded"] = fields.pop("X")
    if name == "input.Space":
        fields |= {"levels": (), "zones": (), "limits": _limits(old["sample"])}
    if isinstance(fit := fields.get("fit_"), Record) and fit.name == "regression.Fit":
        fields["fit_"] = _fit(fit)
        if "idata" in fields:
            fields = _posterior(fields, len(fit["proba"]))
    return record(name, fields)


def _limits(X: Array) -> Array:
    return np.array([X.min(axis=0), X.max(axis=0)])


def _fit(fit: Record) -> Record:
    problem, model = fit["problem"], fit["model"]
    return section(
        "regression.fit",
        model=section(
            "fit.model",
            **{name: model[name] for name in ("kernel", "noise", "lam", "lam_prior", "trend", "level")},
            response=Record("model.Response", {"name": "identity", "shift": 0.0, "low": -np.inf, "high": np.inf}),
            blanks=None,
            negative=problem["springs"],
        ),
        constants=section(
            "fit.constants",
            **{name: problem[name] for name in ("offset", "spread", "resolution", "dates")},
            space=record("input.Space", problem["space"].fields | {"limits": _limits(problem["X"])}),
            recording=None,
            intervals=False,
        ),
        rows=section(
            "fit.rows",
            fitted=fit["fitted"],
            outlier_proba=fit["proba"],
            noise_factor=fit["scales"],
            high_leverage=None,
            known=None,
            sites=None,
        ),
        events=_events(fit.fields.get("stuck", np.zeros(0)), len(fit["proba"])),
        curve=_curve(fit["curve"]),
        results=section(
            "fit.results",
            **{name: fit[name] for name in ("variance_factor", "forces", "energy", "log_evidence", "rivals")},
            freedom=np.inf,
            checked=None,
            solver=fit["form"],
            resolved=fit["resolved"],
            converged=fit["converged"],
        ),
    )


def _events(stuck: Array, size: int) -> Record | None:
    """The rows of a stuck sensor were listed, and had no part in the fit."""
    if not len(stuck):
        return None
    certain = np.isin(np.arange(size), stuck).astype(float)
    rest = {"single": None, "steps": None, "log_probability": 0.0, "along": None}
    return section("fit.events", shifted=np.zeros(size), stuck=certain, erratic=np.zeros(size), **rest)


def _curve(curve: Record) -> Record:
    grid = curve["grid"] and section(
        "curve.grid",
        **{name: curve["grid"]["grid"][name] for name in ("column", "start", "spacing", "size", "cuts")},
        **{name: curve["grid"][name] for name in ("kernel", "covariance", "ends", "coupling")},
        mean=curve["grid"]["values"],
        information=None,
    )
    basis = {name: curve["basis"][name] for name in ("kernel", "knots", "factor")}
    return section("curve.knots", **basis, mean=curve["weights"], root=curve["root"], grid=grid)


def _posterior(fields: dict[str, Any], size: int) -> dict[str, Any]:
    """Its draws leave out the rows that were set aside, and have pasted copies once.

    ``vectors_`` repeats the draws of ``idata``, but relative to the priors of that release.
    """
    aside, positions = fields.get("aside_", np.zeros(size, dtype=bool)), fields["positions_"]
    drawn = np.flatnonzero(fields["table_"]["used"] & ~aside[positions])
    listed = drawn[np.sort(np.unique(positions[drawn], return_index=True)[1])]
    kept = {name: value for name, value in fields.items() if name not in ("aside_", "vectors_")}
    return kept | {"listed_": listed, "held_": aside}
