"""Steps that relate columns and rows. No library has them, so the peer is the pandas that a user would write."""

import numpy as np

import foldwise as fw
from benchmarks.race import Race
from benchmarks.races.numbers import by_hand, houses

SEATTLE = (47.606, -122.332)


def distance(X):
    north, east, (to_north, to_east) = np.radians(X["lat"]), np.radians(X["long"]), np.radians(SEATTLE)
    along, across = np.sin((to_north - north) / 2), np.sin((to_east - east) / 2)
    return X.assign(km=2 * 6371.0088 * np.arcsin(np.sqrt(along**2 + np.cos(north) * np.cos(to_north) * across**2)))


def group_means(X):
    """Learns the table that later rows need, and leaves each training row out of its own mean."""
    values = X[["price", "sqft_living"]]
    groups = values.groupby(X["zipcode"])
    sums, counts = (table.reindex(X["zipcode"]).set_axis(X.index) for table in (groups.sum(), groups.count()))
    means = (sums - values) / (counts - 1)
    return X.join([means.add_suffix("_mean"), (values / means).add_suffix("_ratio")])


RACES = [
    Race("Distance", houses("lat", "long"), [fw.Distance(("lat", "long"), SEATTLE)], by_hand(distance)),
    Race(
        "GroupStats",
        houses("price", "sqft_living", "zipcode"),
        [fw.GroupStats(["price", "sqft_living"], "zipcode", ["mean", "ratio"])],
        by_hand(group_means),
    ),
]
