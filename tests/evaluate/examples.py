"""A small table with a known model behind it."""

import numpy as np
import polars as pl

import foldwise as fw


def people(rows=600, seed=0):
    random = np.random.default_rng(seed)
    age, noise = random.normal(40, 10, rows), random.normal(size=rows)
    city = random.choice(["Oslo", "Lima", "Pune"], rows, p=[0.5, 0.3, 0.2])
    score = (age - 40) / 5 + 2 * (city == "Lima")
    noisy = score + random.logistic(size=rows)
    columns = {"age": age, "city": city, "noise": noise, "score": score + random.normal(size=rows)}
    columns |= {
        "bought": np.where(noisy > 0, "yes", "no"),
        "size": np.array(["s", "m", "l"])[np.digitize(noisy, [-1, 2])],
    }
    return pl.DataFrame(columns)


def textbook(**options):
    steps = [fw.Impute(fw.numeric()), fw.Scale(fw.numeric()), fw.Impute(fw.categorical()), fw.OneHot(unknown="ignore")]
    return fw.Recipe(steps, **options)


def split(table, target):
    return table.select("age", "city", "noise"), table[target]
