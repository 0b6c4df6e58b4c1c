"""Markdown tables of the totals, and the sets on which a peer does better."""

import numpy as np

from benchmarks.measuring import show

RANKING_TIE = 0.05  # of average precision or F1; a small table has two or three faults, so less means nothing
ERROR_TIE = 1.05
MANY_FLAGS = 0.05
PEERS = {"table": "trees or a Huber line", "series": "STL and a Hampel filter"}


def _geometric(values):
    return np.exp(np.log(values).mean())


def _number(value, form):
    return "" if np.isnan(value) else format(value, form)


def _pair(first, second, form):
    return "" if np.isnan(first) else f"{first:{form}}, {second:{form}}"


def _column(part, kind):
    beside, large = part.dropna(subset="speed"), part[part["rows"] >= 1000]
    return {
        "Data sets": str(len(part)),
        "Average precision": f"{part['ap'].mean():.3f}",
        f"Average precision of {PEERS[kind]}": f"{part['ap_peer'].mean():.3f}",
        "Average precision of mgcv": _number(part["ap_mgcv"].mean(), ".3f"),
        "Ours on the tables that mgcv could fit": _number(beside["ap"].mean(), ".3f") * (len(beside) < len(part)),
        "Planted faults flagged": f"{part['recall'].mean():.0%}",
        "Untouched rows flagged: mean, worst": _pair(part["flagged"].mean(), part["flagged"].max(), ".1%"),
        f"Held-out error over that of {PEERS[kind]}": f"{_geometric(part['error']):.2f}",
        "Held-out rows inside the 90% interval": f"{part['cover'].mean():.1%}",
        "Sets with an impossible interval": str(part["impossible"].sum()),
        "Fits that did not converge": str(part["unconverged"].sum()),
        "Seconds a fit: median, worst": _pair(part["seconds"].median(), part["seconds"].max(), ".2f"),
        "mgcv's time over ours: geometric mean, worst": _pair(_geometric(part["speed"]), part["speed"].min(), ".2f"),
        "The same from 1,000 rows": _pair(_geometric(large["speed"]), large["speed"].min(), ".2f"),
    }


def _losses(found, tests):
    """Each test is a phrase, the rows that it picks, and the template of a row's figures."""
    print()
    for phrase, lost, template in tests:
        names = [f"`{row['name']}` ({template.format(**row)})" for row in found[lost].to_dict("records")]
        print(f"- {phrase} on {len(names)} of {len(found)}{': ' * bool(names)}{', '.join(names)}.")


def _ranking_loss(found, ours, theirs, phrase):
    template = f"{{{ours}:.2f}} against {{{theirs}:.2f}}"
    return f"{phrase} by over {RANKING_TIE}", found[theirs] > found[ours] + RANKING_TIE, template


def planted_totals(found, kind):
    parts = {f"{origin.title()} sets": part for origin, part in found.groupby("origin", sort=False)}
    columns = [_column(part, kind) for part in parts.values()]
    lines = [[name, *(column[name] for column in columns)] for name in columns[0]]
    title = f"Real {'tables' if kind == 'table' else 'series'} with planted faults."
    show(title, ["", *parts], [line for line in lines if any(line[1:])])
    for name, part in parts.items():
        print(f"\nWhere we lose among the {name.lower()}:")
        tests = [
            _ranking_loss(part, "ap", "ap_peer", "The peer's average precision is higher"),
            (f"Our held-out error is over {ERROR_TIE} times the peer's", part["error"] > ERROR_TIE, "{error:.2f}"),
            (f"We flag over {MANY_FLAGS:.0%} of the untouched rows", part["flagged"] > MANY_FLAGS, "{flagged:.1%}"),
        ]
        if part["speed"].notna().any():
            tests.insert(0, _ranking_loss(part, "ap", "ap_mgcv", "mgcv's average precision is higher"))
            tests.append(("mgcv takes less than half of our time", part["speed"] < 0.5, "{speed:.2f}"))
        _losses(part, tests)


def river_totals(found):
    def column(suffix):
        flagged, gross, codes, f1 = (found[name + suffix] for name in ("flagged", "gross", "codes", "f1"))
        shares = [_pair(flagged.mean(), flagged.max(), ".2%"), _pair(gross.mean(), gross.min(), ".0%")]
        return [*shares, f"{codes.sum():,.0f}", f"{f1.mean():.2f}"]

    names = ["Unmarked rows flagged: mean, worst", "Gross faults flagged: mean, worst", "Codes of −9999 missed", "F1"]
    lines = [
        *zip(names, column(""), column("_peer"), strict=True),
        ("Seconds a fit: median, worst", _pair(found["seconds"].median(), found["seconds"].max(), ".1f"), ""),
        (
            "STL's time over ours: geometric mean, worst",
            _pair(_geometric(found["speed"]), found["speed"].min(), ".1f"),
            "",
        ),
    ]
    title = f"{len(found)} river series of about {found['rows'].median():,.0f} rows, against their technicians' marks."
    show(title, ["", "bayesreg", "Hampel filter"], lines)
    print("\nWhere we lose:")
    tests = [
        _ranking_loss(found, "f1", "f1_peer", "The Hampel filter's F1 is higher"),
        ("We flag more of the unmarked rows", found["flagged"] > found["flagged_peer"], "{flagged:.2%}"),
        ("We miss over half of the gross faults", found["gross"] < 0.5, "{gross:.0%} flagged"),
        ("Robust STL is faster", found["speed"] < 1, "{speed:.2f}"),
    ]
    _losses(found, tests)
