from tests.conformance.engines.sql import as_local
from tests.conformance.suite import Engine
from tests.services import from_spark, to_spark


def distributed(frame, request):
    return to_spark(request.getfixturevalue("spark"), frame)


def transform(recipe, frame, request):
    return as_local(from_spark(recipe.transform(distributed(frame, request))), recipe, frame)


def fit_transform(recipe, frame, target, request):
    return as_local(from_spark(recipe.fit_transform(distributed(frame, request), target)), recipe, frame)


ENGINES = {"spark": Engine(transform, fit_transform)}
