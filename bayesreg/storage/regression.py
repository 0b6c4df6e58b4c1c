"""A regression's fit as the schema's sections, and back. What follows from the table is not saved, but made again."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.events import Events
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem, Rows
from bayesreg.fitting.result import Fit
from bayesreg.fitting.verdicts import Departures
from bayesreg.inputs.table import Table
from bayesreg.model.likelihood import Sites
from bayesreg.noise.faults import KINDS
from bayesreg.storage import curves
from bayesreg.storage.schema import Record, section
from bayesreg.terms import Array


def record_of(fit: Fit) -> Record:
    problem, model, sites, events = fit.problem, fit.model, fit.sites, fit.events
    return section(
        "regression.fit",
        model=section(
            "fit.model",
            kernel=model.kernel,
            noise=model.noise,
            lam=model.lam,
            lam_prior=model.lam_prior,
            trend=model.trend,
            response=problem.response,
            level=model.level,
            blanks=model.blanks,
            negative=problem.springs,
        ),
        constants=section(
            "fit.constants",
            offset=problem.offset,
            spread=problem.spread,
            resolution=problem.resolution,
            recording=problem.recording,
            intervals=problem.readings is not None,
            space=problem.space,
            dates=problem.dates,
        ),
        rows=section(
            "fit.rows",
            fitted=fit.fitted,
            outlier_proba=fit.proba,
            noise_factor=fit.scales,
            high_leverage=problem.far,
            known=problem.known,
            sites=sites and section("fit.sites", precision=sites.weight, target=sites.target, single=sites.proba),
        ),
        events=events and _record_of(events),
        curve=curves.record_of(fit.curve),
        results=section(
            "fit.results",
            variance_factor=fit.variance_factor,
            freedom=fit.freedom,
            forces=fit.forces,
            energy=fit.energy,
            log_evidence=fit.log_evidence,
            solver=fit.form,
            resolved=fit.resolved,
            converged=fit.converged,
            rivals=fit.rivals,
            checked=fit.checked and section("fit.checked", **vars(fit.checked)),
        ),
    )


def fit_of(saved: Record, table: Table, positions: Array) -> Fit:
    """``positions`` has, for each row of the table that is used, its place among the fit's rows."""
    terms, rows, results = saved["model"], saved["rows"], saved["results"]
    problem = _problem(saved, table, positions)
    model = Model(
        kernel=terms["kernel"],
        lam=terms["lam"],
        lam_prior=terms["lam_prior"],
        trend=terms["trend"],
        noise=terms["noise"],
        level=terms["level"],
        blanks=terms["blanks"],
    )
    fit = Fit(
        problem=problem,
        model=model,
        curve=curves.curve_of(saved["curve"], model, problem.X),
        fitted=rows["fitted"],
        scales=rows["noise_factor"],
        proba=rows["outlier_proba"],
        variance_factor=results["variance_factor"],
        forces=results["forces"],
        energy=results["energy"],
        log_evidence=results["log_evidence"],
        form=results["solver"],
        resolved=results["resolved"],
        converged=results["converged"],
        rivals=results["rivals"],
        sites=rows["sites"] and _sites(rows["sites"]),
        events=saved["events"] and _events(saved["events"]),
        freedom=results["freedom"],
        checked=(checked := results["checked"])
        and Departures(checked["values"], checked["expected"], checked["held"], checked["proba"]),
    )
    return curves.informed(fit)


def _problem(saved: Record, table: Table, positions: Array) -> Problem:
    terms, constants, used = saved["model"], saved["constants"], np.flatnonzero(table.used)
    order = np.full(len(saved["rows"]["fitted"]), -1)
    order[positions[used]] = used  # pasted copies are alike, so any of them serves
    if order.min() < 0:
        raise ValueError("the fit has a row that the table lacks")
    sigma, censored, _ = table.optional(order)
    rows = Rows(
        X=table.X[order],
        y=table.y[order],
        sigma=sigma,
        censored=censored,
        known=saved["rows"]["known"],
        space=constants["space"],
        dates=constants["dates"],
        springs=None,
        recording=constants["recording"],
        far=saved["rows"]["high_leverage"],
    )
    measures = constants["offset"], constants["spread"]
    problem = rows.posed(terms["response"], centred=True, intervals=constants["intervals"], measures=measures)
    return replace(problem, springs=terms["negative"], resolution=constants["resolution"])


def _sites(saved: Record) -> Sites:
    """What only the learning of the parameters reads is not saved, and so is blank."""
    blank = np.broadcast_to(np.nan, (len(KINDS), len(saved["target"])))
    return Sites(
        proba=saved["single"],
        weight=saved["precision"],
        target=saved["target"],
        log_density=blank[0],
        squares=blank[:4],
        factor=blank[0],
        shares=blank,
    )


def _record_of(events: Events) -> Record:
    return section(
        "fit.events",
        shifted=events.shifted,
        stuck=events.stuck,
        erratic=events.erratic,
        single=events.single,
        steps=events.chain and curves.steps_of(events.chain),
        log_probability=events.log_probability,
        along=events.along,
    )


def _events(saved: Record) -> Events:
    chain = saved["steps"] and curves.chain_of(saved["steps"])
    runs = saved["shifted"], saved["stuck"], saved["erratic"]
    return Events(*runs, saved["single"], chain, saved["log_probability"], saved["along"])
