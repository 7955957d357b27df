"""The tables that a count writes, and the totals that are sums over their rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

type Row = dict[str, Any]
type Table = Literal["events", "visits", "occupancy"]  # each is written to NAME.csv

TABLE_COLUMNS: dict[Table, tuple[str, ...]] = {
    "events": ("time_s", "frame", "direction", "track_id", "clip", "line", "class_name", "doubt"),
    "visits": (
        "time_s",
        "frame",
        "dwell_s",
        "track_id",
        "clip",
        "zone",
        "class_name",
        "entry_seen",
        "exit_seen",
    ),
    "occupancy": ("time_s", "duration_s", "occupancy", "clip", "zone"),
}


@dataclass(slots=True)
class _ZoneTotals:
    visit_count: int = 0
    dwell_s: float = 0.0
    max_dwell_s: float = 0.0
    animal_s: float = 0  # the integral of occupancy over time
    max_occupancy: int = 0


@dataclass(slots=True)
class Totals:
    # By line name, and then by class name, direction and whether the crossing is doubtful.
    crossings: defaultdict[str, Counter[tuple[str, str, bool]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    zones: defaultdict[str, _ZoneTotals] = field(default_factory=lambda: defaultdict(_ZoneTotals))
    # The duration of video, by the names of the lines and zones that were counted in it.
    observed_s: defaultdict[frozenset[str], float] = field(default_factory=lambda: defaultdict(float))

    def add_row(self, table: Table, row: Row) -> None:
        if table == "events":
            self.crossings[row["line"]][row["class_name"], row["direction"], bool(row["doubt"])] += 1
            return
        zone = self.zones[row["zone"]]
        if table == "visits":
            zone.visit_count += 1
            zone.dwell_s += row["dwell_s"]
            zone.max_dwell_s = max(zone.max_dwell_s, row["dwell_s"])
        else:
            zone.animal_s += row["occupancy"] * row["duration_s"]
            zone.max_occupancy = max(zone.max_occupancy, row["occupancy"])

    def get_observed_s(self, name: str) -> float:
        return sum(duration_s for names, duration_s in self.observed_s.items() if name in names)


def summarise_crossings(counters: Iterable[Counter[tuple[str, str, bool]]]) -> Row:
    """Return `in`, `out`, `net` and `doubtful` of values of `Totals.crossings`, and the same in `classes`."""
    overall = {"in": 0, "out": 0, "net": 0, "doubtful": 0}
    classes: defaultdict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(overall, 0))
    for counter in counters:
        for (class_name, direction, is_doubtful), event_count in counter.items():
            for summary in overall, classes[class_name]:
                summary[direction] += event_count
                summary["net"] += event_count if direction == "in" else -event_count
                summary["doubtful"] += event_count * is_doubtful
    return overall | {"classes": {name: classes[name] for name in sorted(classes) if name}}


def summarise_zone(name: str, totals: Iterable[Totals]) -> Row:
    """Return the figures of a zone, pooled over `totals`. A mean of nothing is None."""
    zones, observed_s = [], 0.0
    for item in totals:
        zones.append(item.zones.get(name) or _ZoneTotals())
        observed_s += item.get_observed_s(name)
    visit_count, dwell_s = sum(zone.visit_count for zone in zones), sum(zone.dwell_s for zone in zones)
    return {
        "visits": visit_count,
        "total_dwell_s": round(dwell_s, 3),
        "mean_dwell_s": round(dwell_s / visit_count, 3) if visit_count else None,
        "max_dwell_s": max(zone.max_dwell_s for zone in zones),
        "mean_occupancy": round(sum(zone.animal_s for zone in zones) / observed_s, 3) if observed_s else None,
        "max_occupancy": max(zone.max_occupancy for zone in zones),
    }
