"""Tuning, permutation importance and one prediction beside scikit-learn, on adult with the textbook recipe."""

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import foldwise as fw
from benchmarks.harness import markdown, ratio, resampled, seconds, spelt

GRID = {"model__C": [0.01, 0.1, 1, 10]}
FOLDS = KFold(5, shuffle=True, random_state=0)


def their_model():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    texts = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), (texts, make_column_selector(dtype_exclude="number"))
    )
    return Pipeline([("recipe", columns), ("model", LogisticRegression(max_iter=1000))])


def our_model():
    steps = [fw.Impute(), fw.Scale(fw.numeric()), fw.OneHot(unknown="ignore")]
    return fw.Model.of(fw.Recipe(steps), LogisticRegression(max_iter=1000))


def race(name, theirs, ours, calls=1):
    """Each side gives one figure, which shows that they did the same work."""
    figures = {}
    times = [
        seconds(lambda work=work: figures.update({work: work()}), budget=1, calls=count)
        for work, count in ((theirs, 1), (ours, calls))
    ]
    return name, *map(spelt, times), ratio(*times), " / ".join(f"{figure:.4f}" for figure in figures.values())


def races():
    adult = resampled("adult").drop("education").to_pandas()
    X, y = adult.drop(columns="class"), (adult["class"] == ">50K").astype(int)
    yield race(
        "Tune 4 values of C by 5 folds and refit (best AUC)",
        lambda: GridSearchCV(their_model(), GRID, scoring="roc_auc", cv=FOLDS).fit(X, y).best_score_,
        lambda: tuned(X, y),
    )
    train, held_out, y_train, y_held_out = train_test_split(X, y, random_state=0)
    theirs, ours = their_model().fit(train, y_train), our_model().fit(train, y_train)
    yield race(
        "Permutation importance, 5 repeats (largest drop)",
        lambda: permutation_importance(theirs, held_out, y_held_out, scoring="roc_auc").importances_mean.max(),
        lambda: fw.importance(ours, held_out, y_held_out, by="column").to_frame()["importance"][0],
    )
    frame, row = held_out.head(1), held_out.head(1).replace({np.nan: None}).to_dict("records")[0]
    yield race(
        "One row's probability",
        lambda: theirs.predict_proba(frame)[0, 1],
        lambda: ours.predict_proba_one(row)[1],
        calls=1000,
    )


def tuned(X, y):
    best = fw.tune(our_model(), X, y, GRID, cv=FOLDS).best
    best.fit()
    return best.score


def main():
    markdown(["Work", "scikit-learn", "foldwise", "Faster by", "Answers"], races())


if __name__ == "__main__":
    main()
