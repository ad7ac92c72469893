"""Reading a fitted estimator's trees, so that they run in a Program without the library that trained them."""

from typing import Any

from foldwise.models.importers.catboost import CATBOOST_CLASSES, read_catboost
from foldwise.models.importers.imported import ImportedTrees
from foldwise.models.importers.lightgbm import LIGHTGBM_CLASSES, read_lightgbm
from foldwise.models.importers.scikit_learn import SCIKIT_LEARN_CLASSES, read_scikit_learn
from foldwise.models.importers.xgboost import XGBOOST_CLASSES, read_xgboost

__all__ = ["ImportedTrees", "import_trees"]


def import_trees(estimator: Any, sparse: bool = False) -> ImportedTrees | None:
    """The trees of a fitted estimator, or None if it has none or they cannot be reproduced.

    Only the libraries' own classes are read, since a subclass may predict in its own way. `sparse` says that the
    estimator is given a sparse matrix, whose absent entries XGBoost reads as null.
    """
    library, name = type(estimator).__module__.partition(".")[0], type(estimator).__name__
    if library == "sklearn" and name in SCIKIT_LEARN_CLASSES:
        imported = read_scikit_learn(estimator)
    elif library == "lightgbm" and name in LIGHTGBM_CLASSES:
        imported = read_lightgbm(estimator)
    elif library == "xgboost" and name in XGBOOST_CLASSES:
        imported = read_xgboost(estimator, sparse)
    elif library == "catboost" and name in CATBOOST_CLASSES:
        imported = read_catboost(estimator)
    else:
        return None
    return imported if imported is not None and imported.ensemble.is_sound() else None
