"""The default model of a table: each input's effect, then a walk within groups, interactions and the noise level."""

import numpy as np

from bayesreg.fitting import clumps, proposals
from bayesreg.fitting.heteroscedastic import from_sizes
from bayesreg.fitting.learning import SEARCH, Attempt
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.search import CROWD, RACE, Search, crowded
from bayesreg.fitting.seasons import Seasons
from bayesreg.fitting.starts import FEW_ROWS, MILD
from bayesreg.fitting.structure import AGAINST_PART, JOINT_ROWS, WEIGH, Structure, kernel_of, with_parts
from bayesreg.fitting.tails import MANY_FLAGS
from bayesreg.kernels import Joint, Levels, Slope, Walk

SMALL_CLUMP = 0.02  # the share of the rows up to which a clump cannot have misled the fit of the others
RACE_ROWS = 700  # on which the response's scales are compared


def additive(search: Search) -> Attempt:
    """With each input's own effect, on the most probable scale."""
    inputs, first = search.inputs, search.problems[0]
    parts = inputs.effects(search.columns)

    earlier: list[Attempt] = []

    def quick(problem: Problem) -> Attempt:
        """Each scale begins with the variances that the one before it has learned, as shares of its own spread."""
        structure, begun = search.structure(problem), list(kernel_of(earlier[-1]).parts) if earlier else parts
        start = structure.starts.lenient(search.model(problem, begun), 1 if earlier else 2)
        earlier.append(structure.with_inputs(structure.starts.resume(start, RACE)))
        return earlier[-1]

    found = search.raced(first.sample(RACE_ROWS) if search.columns else np.arange(len(first.y)), quick)
    structure = search.structure(problem := search.whole(found))
    if found.problem is not problem:
        found = structure.starts.carried(found, RACE)
        search.raced_at = found.log_evidence
    found = robust(structure, found, search.model(problem, parts) if search.columns else found.model)
    if search.columns and found.flagged.mean() > 2 * CROWD and problem.response.name == "identity":
        found = from_sizes(structure.starts, found, search.model(problem, parts))
    if not kernel_of(found).walk and (column := proposals.identifier(inputs, found)) is not None:
        offsets = Walk(group=inputs.name(column)).bind(inputs.space)
        found = structure.tried(found, [offsets, *structure.needed(found)], AGAINST_PART)
    found = _with_clump(search, structure.pruned(found))
    for time in (column for column in problem.dates if column in inputs.numbers):
        found = structure.with_seasons(found, Seasons(problem, time))
    return found


def _with_clump(search: Search, found: Attempt) -> Attempt:
    """The better of an attempt and one in which a clump of far rows, which could bend the curve, is shifted."""
    structure = search.structure(problem := found.problem)
    if not search.specification.faults or not search.columns or (rows := clumps.detached(problem)) is None:
        return found
    starts, model = structure.starts, search.model(problem, search.inputs.effects(search.columns))
    bulk = starts.resume(starts.first(model, rows) if rows.mean() > SMALL_CLUMP else found, WEIGH, rows)
    needed = structure.needed(bulk)
    parts = [part for part in needed if not (isinstance(part, Slope) and part.log)]
    lines = [Slope(part.input).bind(problem.space) for part in needed if isinstance(part, Slope) and part.log]
    parts += [line for line in lines if line.label not in [part.label for part in parts]]
    other = clumps.with_clump(starts.resume(bulk, WEIGH, rows, with_parts(bulk.model, parts)), rows)
    return found if other is None else starts.best(found, starts.resume(other, WEIGH))


def robust(structure: Structure, found: Attempt, fresh: Model) -> Attempt:
    """The best of a lenient fit and those from other starts of the ``fresh`` model, where many rows may be bad."""
    starts = structure.starts
    found = starts.unexplained(fresh, found)
    if not crowded(found):
        return found
    found = starts.resume(found, WEIGH)
    return starts.retrimmed(starts.best(found, starts.resume(starts.first(fresh), WEIGH) if starts.pilot else found))


def completed(search: Search, found: Attempt, along: tuple[int, int | None] | None) -> Attempt:
    """With a walk ``along`` this input and group, interactions and a noise level, each if it earns its place."""
    structure, old = search.structure(found.problem), kernel_of(found).walk
    # One walk for all the rows could stand in for an interaction, by zigzagging between the groups' curves.
    if joint_first := along is not None and along[1] is None:
        grown = _with_interactions(structure, found)
        found, along = grown, along if grown is found else proposals.serial(search.inputs, grown)
    if along:
        walk = search.inputs.walk(*along)
        parts = [
            part
            for part in kernel_of(found).blocks
            if part.columns[0] != walk.group_column or not isinstance(part, Levels)
        ]
        if old is None or old.group_column == walk.group_column:
            found = structure.tried(found, [walk, *parts], 3 * AGAINST_PART, SEARCH)
    found = search.rescaled(found if joint_first else _with_interactions(structure, found))
    structure = search.structure(found.problem)
    found = structure.with_level(structure.starts.sided(found) if found.flagged.mean() > CROWD else found)
    return _reheard(structure, found)


def _reheard(structure: Structure, found: Attempt) -> Attempt:
    """A surface that was learned without many rows is too stiff for them. It is learned again with the milder half."""
    starts, parts, sizes = structure.starts, kernel_of(found).parts, np.abs(found.residual / found.sds)
    if len(sizes) > JOINT_ROWS or found.flagged.mean() < MANY_FLAGS or not (parts and isinstance(parts[-1], Joint)):
        return found
    gross = starts.impossible | found.flagged & (sizes > 2 * np.median(sizes[found.flagged]))
    other = starts.resume(starts.lenient(found.model, 6, gross), WEIGH)
    return starts.best(found, structure.with_knots(other))


def _with_interactions(structure: Structure, found: Attempt) -> Attempt:
    """Some flagged rows may be those that an interaction moves most, if they are many or the table is small. It is
    tried on them too."""
    starts, grown = structure.starts, structure.with_interactions(found)
    sizes, small = np.abs(found.residual / found.sds), len(found.weights) < 4 * FEW_ROWS
    gross = starts.impossible | (
        sizes > (MILD if small else np.quantile(sizes, 1 - max(0.6 * found.flagged.mean(), CROWD)))
    )
    worth = np.any(grown.flagged & ~gross) if small else crowded(grown)
    if starts.large or not worth or len(structure.inputs.varying) < 2:
        return grown
    other = starts.lenient(found.model, 3, gross)
    if not (joint := proposals.interactions(structure.inputs, other)):
        return grown
    other = starts.lenient(with_parts(found.model, [*kernel_of(found).parts, joint]), 6, gross)
    other = starts.resume(other, WEIGH)
    other = other if small else starts.readmitted(starts.retrimmed(other))
    return starts.best(grown, structure.with_knots(other))


def _periodic(search: Search, found: Attempt) -> tuple[int, None] | None:
    """An input along which the residuals have a cycle. Uneven rows can have one though no neighbours agree."""
    inputs, sizes = search.inputs, proposals.standardised(found)
    times = (column for column in inputs.numbers if inputs.is_series(column, None))
    return next(((time, None) for time in times if Seasons(found.problem, time).peaks(sizes)), None)


def along(search: Search, found: Attempt) -> tuple[int, int | None] | None:
    """The input and group along which the rows may follow a walk: where neighbouring residuals agree, or else the only
    input that matters."""
    inputs = search.inputs
    if (serial := proposals.serial(inputs, found)) or not 1 < len(inputs.varying) <= 3 or kernel_of(found).walk:
        return serial or (_periodic(search, found) if len(inputs.varying) == 1 else None)
    factors = np.zeros(len(inputs.levels))
    for part, factor in search.structure(found.problem).factors(found):
        factors[part.columns[0]] += max(factor, 0.0)
    if factors.max() <= 4 * AGAINST_PART and (periodic := _periodic(search, found)):
        return periodic
    only = int(factors.argmax())
    return (
        (only, None)
        if only in inputs.numbers and np.sum(factors > 4 * AGAINST_PART) <= 1 and inputs.is_series(only, None)
        else None
    )
