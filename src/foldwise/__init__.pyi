from .audit.probe import probe as probe
from .audit.table import audit as audit
from .errors import FoldwiseError as FoldwiseError
from .program.expression import Expr as Expr
from .program.formula import col as col, lit as lit, when as when
from .program.selectors import (
    boolean as boolean,
    categorical as categorical,
    cols as cols,
    ends_with as ends_with,
    everything as everything,
    matches as matches,
    numeric as numeric,
    starts_with as starts_with,
    temporal as temporal,
)
from .program.step import ColumnStep as ColumnStep, Step as Step
from .recipe.recipe import Recipe as Recipe
from .recipe.splitter import splitter as splitter
from .search.auto import Auto as Auto, auto as auto
from .search.discover import Discover as Discover, discover as discover
from .steps.bin import Bin as Bin
from .steps.choose import Drop as Drop, Keep as Keep
from .steps.derive import Derive as Derive
from .steps.impute import Impute as Impute
from .steps.onehot import OneHot as OneHot
from .steps.scale import Scale as Scale
from .steps.target_encode import TargetEncode as TargetEncode
from .store.file import load as load, save as save

__version__: str
from .engines.history.table import Table as Table
from .evaluate.comparison import compare as compare, tune as tune
from .evaluate.contributions import reasons as reasons
from .evaluate.drift import check as check
from .evaluate.explanation import explain as explain
from .evaluate.holdout import Holdout as Holdout
from .evaluate.permutation import importance as importance
from .recipe.bind import bind as bind
from .recipe.model import Model as Model
from .recipe.snapshots import snapshots as snapshots
from .steps.additive import AdditiveScore as AdditiveScore
from .steps.dates import Cyclic as Cyclic, DateGap as DateGap, DateParts as DateParts, ParseDates as ParseDates
from .steps.distance import Distance as Distance
from .steps.distributions import Quantile as Quantile, YeoJohnson as YeoJohnson
from .steps.embed import Embed as Embed
from .steps.function import Apply as Apply
from .steps.groups import Frequency as Frequency, GroupStats as GroupStats
from .steps.history.fetch import AsOf as AsOf, Join as Join, Lag as Lag
from .steps.history.window import Window as Window
from .steps.holidays import Holidays as Holidays
from .steps.iterative import IterativeImpute as IterativeImpute
from .steps.keys import Cross as Cross, Hash as Hash
from .steps.levels import Codes as Codes, MapLevels as MapLevels, Ordinal as Ordinal
from .steps.neighbours import KNNImpute as KNNImpute
from .steps.numbers import Clip as Clip, Log as Log, NonZero as NonZero
from .steps.products import Interact as Interact, Polynomial as Polynomial
from .steps.redundant import DropRedundant as DropRedundant
from .steps.select_best import SelectBest as SelectBest
from .steps.spline import Spline as Spline
from .steps.summaries import PCA as PCA, RowStats as RowStats
from .steps.text_stats import TextStats as TextStats
from .steps.tfidf import Tfidf as Tfidf
from .steps.transformer import Transformer as Transformer
