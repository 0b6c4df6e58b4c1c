"""The page for one report: its sentences, and the template that holds them with the tables and pictures."""

from collections.abc import Sequence
from functools import cache
from importlib import metadata

import jinja2
import numpy as np
import pandas as pd

from bayesreg.reports import faults, listings
from bayesreg.reports.assessment import Assessment
from bayesreg.reports.figures import close_up_picture, count_picture, effect_pictures, pictures
from bayesreg.reports.flags import DOUBTFUL
from bayesreg.reports.wording import about, counted, labels, listed, percent, shortened

MAX_SUSPECTS = 500  # rows listed; the table has them all
MAX_OTHERS = 100  # entries in each of the other tables
MAX_SENTENCES = 200
NAMED = 6  # rows named in the opening sentence
SURE = 0.99
NO_PROMISE = "The model may not fit these data, so we cannot say how many of the flags are false."


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesreg.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, shortened=shortened, capped=capped)
    environment.globals["version"] = metadata.version("bayesreg")
    return environment


def capped(sentences: Sequence[str]) -> list[str]:
    """Sentences from outside, few and short enough for a page."""
    kept = [shortened(sentence, 1000) for sentence in sentences[:MAX_SENTENCES]]
    return kept + [f"And {len(sentences) - len(kept):,} more."] * (len(sentences) > len(kept))


def headline(flagged: int, used: int, noun: str = "row") -> str:
    if not used:
        return f"No {noun} could be judged"
    if not flagged:
        return f"None of the {used:,} {noun}s is suspect" if used > 1 else f"The one {noun} is not suspect"
    return f"{flagged:,} of {counted(used, noun)} {'is' if flagged == 1 else 'are'} suspect"


def sureness(proba: np.ndarray, missed: float, noun: str = "row") -> list[str]:
    """How sure we are, given the flagged rows' probabilities and the number of outliers expected among the rest."""
    unnoticed = f"Expected number of outliers among the {noun}s not called suspect: {about(missed)}."
    if not len(proba):
        return [unnoticed]
    sure = int(np.sum(proba > SURE))
    if len(proba) == 1:
        first = f"The probability that it is an outlier is {percent(proba[0]).replace('>', 'over ')}."
    elif sure == len(proba):
        first = f"We are more than {SURE:.0%} sure of each of them."
    elif sure:
        least = percent(proba.min())
        first = f"We are more than {SURE:.0%} sure of {sure:,} of them, and at least {least} sure of the rest."
    else:
        first = f"We are between {percent(proba.min())} and {percent(proba.max())} sure of each."
    return [
        first,
        f"Expected number of false flags (good {noun}s called suspect): {about(np.sum(1 - proba))}.",
        unnoticed,
    ]


def answer(report: Assessment) -> list[str]:
    """The opening sentences: which rows, how sure, and what was left out."""
    found, ranked = report.findings, report.ranked(report.flagged)
    sentences = []
    if len(ranked) and report.long and len(report.events) < len(ranked):
        largest = report.ranked_events.iloc[0]
        start, end = labels([largest["start"], largest["end"]])
        when = f"is at {start}" if start == end else f"runs from {start} to {end}"
        which = "one event, which" if len(report.events) == 1 else f"{len(report.events):,} events. The largest"
        sentences.append(f"They form {which} {when}.")
    elif len(ranked):
        which = listings.named_rows(report, ranked, NAMED, placed=True)
        sentences.append(f"{'It is' if len(ranked) == 1 else 'Worst first, they are'} {which}.")
    if report.used.any():
        promise = sureness(found.outlier_proba[ranked], report.expected_missed, found.noun)
        sentences += promise if found.calibrated else [NO_PROMISE]
    if found.outlier_counts is not None and found.calibrated:
        low, high = np.quantile(found.outlier_counts, [0.05, 0.95], method="inverted_cdf")
        count = f"{low:,.0f}" if low == high else f"between {low:,.0f} and {high:,.0f}"
        sentences.append(f"Counting those too, we are at least 90% sure that the number of outliers is {count}.")
    sentences += faults.possibly_real([report])
    if found.known is not None:
        bad, good = (int(np.sum(found.known[report.used] == verdict)) for verdict in (1, 0))
        sentences.append(
            f"You marked {counted(bad, found.noun)} as bad and {good:,} as good, and those verdicts stand."
        )
    if unused := int(np.sum(~report.used)):
        heading = f"{found.noun.capitalize()}s not used"
        sentences.append(f"{counted(unused, f'further {found.noun}')} could not be judged: see {heading} below.")
    return sentences


def cautions(report: Assessment) -> list[str]:
    found, sentences = report.findings, list(report.findings.warnings)
    if outside := int(np.sum(found.extra.get("outside_range", 0))):
        sentences.append(
            f"The inputs of {counted(outside, 'row')} lie outside the range that the model was fitted to. What it "
            "expects there is a guess, and so is its verdict."
        )
    if found.negatives is not None and (overruled := int(np.sum(found.negatives.overruled))):
        sentences.append(f"The data overruled {counted(overruled, 'negative example')}.")
    return sentences


def fault_lines(report: Assessment) -> list[str]:
    """A sentence for each group of alike faults, with its first rows."""
    return [
        group.sentence + f" See {listings.named_rows(report, group.rows, NAMED)}." * (not report.long)
        for group in faults.alike(report)
    ]


def rule(fdr: float | None, noun: str = "row") -> str:
    if fdr is None:
        return f"A {noun} is called suspect when that probability is above 50%."
    return (
        f"{noun.capitalize()}s are called suspect, likeliest first, for as long as the expected share of false flags "
        f"among them stays within {100 * fdr:g}%."
    )


def render(report: Assessment) -> str:
    found = report.findings
    doubtful = report.ranked(~report.flagged & (found.outlier_proba >= DOUBTFUL))
    return (
        templates()
        .get_template("report.html")
        .render(
            found=found,
            inputs=listed([shortened(scale.name, 40) for scale in report.scales[:NAMED]], len(report.scales)),
            headline=headline(int(report.flagged.sum()), int(report.used.sum()), found.noun),
            answer=answer(report),
            cautions=cautions(report),
            rule=rule(report.fdr, found.noun),
            from_zero=isinstance(found.inputs.index, pd.RangeIndex) and found.inputs.index.start == 0,
            pictures=list(pictures(report)),
            close_ups=close_up_picture(report),
            effects=list(effect_pictures(report)),
            faults=fault_lines(report),
            long=report.long,
            count_picture=count_picture(report),
            suspects=listings.row_listing(report, report.ranked(report.flagged), MAX_SUSPECTS),
            doubtful=listings.row_listing(report, doubtful, MAX_OTHERS),
            events=listings.event_listing(report, MAX_OTHERS),
            along=None if report.lineup.axis is None else shortened(report.lineup.axis.name),
            unused=listings.unused_listing(report, MAX_OTHERS),
            overruled=listings.overruled_listing(report, MAX_OTHERS),
        )
    )
