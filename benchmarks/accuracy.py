"""RobustRegressor's accuracy with default settings: on known curves, in its probabilities, on real data, by peers."""

import itertools

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from sklearn.metrics import f1_score

from bayesreg import RobustRegressor
from benchmarks import problems
from benchmarks.measuring import rmse, show
from benchmarks.peers import HOMES, installed, overall, run
from benchmarks.peers.worker import careful_gp
from benchmarks.real import real
from benchmarks.sections import data_files, draws, run_sections

BINS = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
MODEL_DRAWS = {50: 800, 200: 400, 1000: 80}  # by rows. Only 1 row in 200 falls in a middle bin
CLEAN_DRAWS = {20: 300, 50: 150, 200: 50, 2000: 10}
RIVALS = {"botorch": "BoTorch", "gam": "mgcv scat", "lmrob": "lmrob", "careful_gp": "scikit-learn's GP"}
TIE = 1.02  # a peer must be ahead by more than this ratio for a row to count as lost


def each(options, function, items, prefer=None):
    """Nothing here is timed, so it may use every core."""
    jobs = 1 if options.quick else cpu_count()
    return Parallel(jobs, prefer=prefer)(delayed(function)(item) for item in items)


def fitted(task):
    return RobustRegressor(progress=False).fit(task.X, task.y)


def against_the_told(task):
    model, told = fitted(task), problems.clean(task)
    errors = [rmse(predict(task.X_test), task.target) for predict in (model.predict, careful_gp(told.X, told.y))]
    return errors[0] / errors[1], f1_score(task.bad, model.outliers_, zero_division=1), np.sum(model.outliers_)


def grid(options):
    lines, kinds = [], [(0.0, False), *itertools.product((0.1, 0.2, 0.3), (False, True))]
    for name, (share, one_sided) in itertools.product(("neal", "friedman"), kinds):
        tasks = [problems.synthetic(name, 200, share, rng, one_sided) for rng in draws(options, 10)]
        ratios, f1, flags = np.transpose(each(options, against_the_told, tasks))
        outliers = f"{share:.0%}, {'one' if one_sided else 'two'}-sided" if share else "none"
        scores = [f1.mean(), f1.min()] if share else [f"{flags.mean():.1f} flags", f"{flags.max():.0f} flags"]
        lines.append([name.title(), outliers, ratios.mean(), ratios.max(), *scores])
    title = (
        f"200 rows, {len(tasks)} draws. The ratio is our RMSE to the truth over that of scikit-learn's GP on the good "
        "rows alone."
    )
    show(title, ["Function", "Outliers", "Mean ratio", "Worst ratio", "Mean F1", "Worst F1"], lines)


def held_out_mae(task):
    return np.mean(np.abs(fitted(task).predict(task.X_test) - task.target))


def rcgp(options):
    kinds = ["none", "uniform", "asymmetric", "focused"]
    maes = [each(options, held_out_mae, [problems.rcgp(kind, rng) for rng in draws(options, 10)]) for kind in kinds]
    lines = [["Mean", *np.mean(maes, axis=1)], ["Worst", *np.max(maes, axis=1)]]
    show(f"The RCGP protocol, {len(maes[0])} draws: test MAE. The noise alone gives 0.080.", ["", *kinds], lines)


def judged(draw):
    """For each row: its stated probability, whether it is bad, and whether the 90% intervals hold what they should."""
    task, fresh = draw
    model = fitted(task)
    rows = {"stated": model.outlier_proba_, "bad": task.bad}
    for kind, truth in (("curve", task.target), ("observation", fresh)):
        lower, upper = model.predict_interval(task.X, 0.9, kind).T
        rows[kind] = (lower <= truth) & (truth <= upper)
    return pd.DataFrame(rows).assign(size=len(fresh))


def calibration(options):
    drawn = [problems.from_the_model(rows, rng) for rows, count in MODEL_DRAWS.items() for rng in draws(options, count)]
    found = pd.concat(each(options, judged, drawn), ignore_index=True)
    bins, coverage = [], []
    for size, rows in [*found.groupby("size"), ("all", found)]:
        for span, part in rows.groupby(pd.cut(rows["stated"], BINS, include_lowest=True), observed=True):
            stated, observed = part["stated"].mean(), part["bad"].mean()
            error = np.sqrt(np.sum(part["stated"] * (1 - part["stated"]))) / len(part)
            bins.append([str(size), f"{max(0, span.left):g} to {span.right:g}", f"{len(part):,}"])
            bins[-1] += [f"{rate:.3f}" for rate in (stated, observed, error)]
        shares = rows[["curve", "observation"]].mean()
        coverage.append([str(size), *(f"{share:.1%}" for share in shares)])
    title = "10% of the rows have 6 times the noise sd. The standard error is that of the observed rate."
    show(title, ["Rows a draw", "Bin", "Rows", "Stated", "Observed", "Standard error"], bins)
    show("Coverage of 90% intervals, on the same draws.", ["Rows a draw", "Curve", "New reading"], coverage)

    lines = []
    for name, (rows, count) in itertools.product(("neal", "friedman"), CLEAN_DRAWS.items()):
        if name == "neal" or 50 <= rows <= 200:
            tasks = [problems.synthetic(name, rows, 0.0, rng) for rng in draws(options, count)]
            flags = np.concatenate(each(options, lambda task: fitted(task).outliers_, tasks))
            lines.append([name.title(), f"{rows:,}", len(tasks), f"{flags.mean():.3%}"])
    show("False flags on clean Gaussian rows.", ["Function", "Rows", "Draws", "Flagged"], lines)


def contested(options):
    """The comparison's tasks, by the name of their row."""
    rows = 60 if options.quick else 200
    makers = {
        f"Neal, {rows} rows, 20% one-sided": lambda rng: problems.synthetic("neal", rows, 0.2, rng, True),
        f"Friedman, {rows} rows, 10% two-sided": lambda rng: problems.synthetic("friedman", rows, 0.1, rng),
        "RCGP, asymmetric": lambda rng: problems.rcgp("asymmetric", rng),
        "RCGP, focused": lambda rng: problems.rcgp("focused", rng),
        "A plane, 100 rows, 10% bad leverage": lambda rng: problems.leverage(100, rng),
    }
    tasks = {name: [make(rng) for rng in draws(options, 5)] for name, make in makers.items()}
    for path in data_files(options, "yacht.csv") + data_files(options, "energy.csv"):
        table = pd.read_csv(path).to_numpy(float)[:: 5 if options.quick else 1]
        tasks[f"{path.stem}, 10% planted"] = [problems.held_out(table, rng) for rng in draws(options, 3)]
    return tasks


def comparison(options):
    tasks = contested(options)
    for home in set(HOMES.values()):
        installed(home, options.peers)  # before threads could each start to

    def results(job):
        method, name = job
        if method == "told":
            return run("careful_gp", [problems.clean(task) for task in tasks[name]])
        if method == "botorch":
            return run(method, tasks[name][:1], options.peers, options.limit)
        return run(method, tasks[name], options.peers)

    jobs = list(itertools.product([*RIVALS, "told", "bayesreg"], tasks))
    found, lines = dict(zip(jobs, each(options, results, jobs, "threads"), strict=True)), []
    for name in tasks:
        ours, cells, winners = found["bayesreg", name], [], []
        for method, title in RIVALS.items():
            theirs, paired = overall(found[method, name]), overall(ours[: len(found[method, name])])
            cells.append(theirs.missing or f"{theirs.rmse:.3g}" + f" ({paired.rmse:.3g})" * (method == "botorch"))
            winners += [title] * bool(paired.rmse > TIE * theirs.rmse)
        mean, lost = overall(ours), f"**{', '.join(winners)}**" if winners else ""
        lines.append([name, len(ours), mean.missing or mean.rmse, *cells, overall(found["told", name]).rmse, lost])
    title = (
        "Mean RMSE to the true curve or, for RCGP and the real tables, to held-out readings. BoTorch's relevance "
        f"pursuit gets the first draw only, and {options.limit} s for it; our RMSE on that draw is in brackets. mgcv's "
        f"model is additive and lmrob's is linear. We lose a row if our RMSE is over {TIE} times a peer's."
    )
    show(title, ["Problem", "Draws", "bayesreg", *RIVALS.values(), "GP told the bad rows", "We lose to"], lines)


if __name__ == "__main__":
    run_sections(__doc__, [real, grid, rcgp, calibration, comparison], limit=80, data=True)
