"""Models write for last year's libraries. When such code fails, this names what to use now.

Only what the library's own message leaves unsaid is listed.
"""

import inspect
import re
import sys
import traceback
from types import FrameType

FILLING = ".ffill() or .bfill()"

# By library, and then "function.argument". Not every message names the function.
ARGUMENTS = {
    "pandas": {
        "fillna.method": FILLING,
        "fillna.downcast": ".infer_objects() on the result",
        "replace.method": f".mask(condition), and then {FILLING}",
        "groupby.axis": "no axis; for columns, df.T.groupby(...)",
        "rolling.axis": "no axis; for columns, df.T.rolling(...)",
        "resample.kind": ".to_period() on the result",
        "_generate_range.closed": "inclusive=",
        "to_datetime.infer_datetime_format": "nothing: the format is always inferred",
        "read_csv.infer_datetime_format": "nothing: the format is always inferred",
        "read_csv.delim_whitespace": r"sep=r'\s+'",
        "read_csv.error_bad_lines": "on_bad_lines='skip'",
        "read_csv.date_parser": "date_format=, or pd.to_datetime() afterwards",
        "read_csv.squeeze": ".squeeze('columns') on the result",
    },
    "numpy": {
        "reshape.newshape": "shape=",
        "percentile.interpolation": "method=",
        "quantile.interpolation": "method=",
    },
    "matplotlib": {
        "boxplot.labels": "tick_labels=",
        "stem.use_line_collection": "nothing: that is the default",
        "gca.projection": "fig.add_subplot(projection=...)",
        "set.normed": "density=",
    },
    "sklearn": {
        ".squared": "sklearn.metrics.root_mean_squared_error()",
        "OneHotEncoder.sparse": "sparse_output=",
        "LogisticRegression.multi_class": "nothing for multinomial, or else OneVsRestClassifier",
        "LogisticRegression.penalty": "l1_ratio=0 for l2, l1_ratio=1 for l1, or C=np.inf for none",
        "TSNE.n_iter": "max_iter=",
        "AgglomerativeClustering.affinity": "metric=",
        "AdaBoostClassifier.algorithm": "nothing: it is always SAMME",
        "AdaBoostClassifier.base_estimator": "estimator=",
        "BaggingClassifier.base_estimator": "estimator=",
    },
}

# Functions, methods and attributes, by library.
NAMES = {
    "pandas": {
        "append": "pd.concat([first, second])",
        "applymap": ".map()",
        "backfill": ".bfill()",
        "bool": ".item()",
        "fillna": f"{FILLING}, or .fillna() before grouping",
        "first": ".loc[] with a range of dates",
        "grouper": ".groups or .ngroup()",
        "hide_index": ".hide(axis='index')",
        "is_monotonic": ".is_monotonic_increasing",
        "iteritems": ".items()",
        "ix": ".loc[] or .iloc[]",
        "last": ".loc[] with a range of dates",
        "mad": "(x - x.mean()).abs().mean()",
        "pad": ".ffill()",
        "ravel": ".to_numpy()",
        "render": ".to_html()",
        "save": ".close(), or a `with` block",
        "SettingWithCopyWarning": "nothing: that warning is no longer given",
        "swapaxes": ".transpose()",
        "value_counts": "pd.Series(values).value_counts()",
        "view": ".astype()",
        "week": ".isocalendar().week",
        "weekofyear": ".isocalendar().week",
    },
    "numpy": {
        "cumproduct": "np.cumprod()",
        "in1d": "np.isin()",
        "math": "the math module",
        "product": "np.prod()",
        "ptp": "np.ptp(array)",
        "row_stack": "np.vstack()",
        "tostring": ".tobytes()",
        "trapz": "np.trapezoid()",
    },
    "matplotlib": {
        "get_cmap": "plt.get_cmap()",
        "legendHandles": ".legend_handles",
        "plot_date": "plot()",
        "tostring_rgb": ".buffer_rgba()",
    },
    "scipy": {
        "binom_test": "binomtest(...).pvalue",
        "cumtrapz": "cumulative_trapezoid",
        "derivative": "scipy.differentiate.derivative",
        "gaussian": "scipy.signal.windows.gaussian",
        "simps": "simpson",
        "sph_harm": "sph_harm_y, whose arguments are in another order",
        "trapz": "trapezoid",
    },
    "sklearn": {
        "plot_confusion_matrix": "ConfusionMatrixDisplay.from_estimator()",
        "plot_roc_curve": "RocCurveDisplay.from_estimator()",
    },
    "PIL": {"ANTIALIAS": "Image.LANCZOS", "textsize": ".textbbox()"},
    "plotly": {
        "choropleth_mapbox": "choropleth_map",
        "density_mapbox": "density_map",
        "scatter_mapbox": "scatter_map",
    },
    "networkx": {"from_numpy_matrix": "from_numpy_array"},
}

# The library that raises it, what it says, and the advice.
MESSAGES = [
    ("pandas", r"interpolate with method=(pad|ffill|bfill|backfill)", f"Use {FILLING}."),
    (
        "pandas",
        r"errors must be one of|invalid error value",
        "errors='ignore' is gone; use errors='coerce', or catch the exception.",
    ),
    (
        "pandas",
        r"(?s)No such file or directory: .\s*[<{\[]",
        "To read text that is no file name, wrap it in io.StringIO().",
    ),
    ("pandas", r"include_groups=True", "To keep them, select them: .groupby(key)[df.columns]."),
    ("pandas", r"reduction '\w+' with string", "To skip text columns, pass numeric_only=True."),
    ("pandas", r"Invalid value .* for dtype", "Convert the column first, with .astype()."),
    ("pandas", r"use_inf_as_na", "Use .replace([np.inf, -np.inf], np.nan)."),
    ("matplotlib", r"'seaborn(?!-v0)[\w-]*' is not a valid", "Write seaborn as seaborn-v0_8."),
    ("matplotlib", r"keyword grid_b is", "Use visible= in place of b=."),
    ("plotly", r": 'titlefont'", "Use title_font."),
]

UNEXPECTED = re.compile(r"(?:([\w.]+)\(\) )?got an unexpected keyword argument '(\w+)'")


def advice(error: BaseException, message: str) -> str | None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if unexpected := UNEXPECTED.match(message):
        return _for_argument(unexpected[1] or "", unexpected[2])
    if isinstance(error, AttributeError | ImportError):
        return _for_name(error)
    if isinstance(error, KeyError) and (text := _for_key(error, frames)):
        return text
    if message.startswith("only 0-dimensional arrays can be converted"):
        return "For an array of one value, use .item()."
    passed = {_library(frame.f_globals.get("__name__")) for frame in frames}
    for library, pattern, text in MESSAGES:
        if library in passed and re.search(pattern, message):
            return text
    return None


def _library(module: object) -> str:
    return str(module).partition(".")[0]


def _gone(library: str, what: str, replacement: str) -> str:
    version = getattr(sys.modules.get(library), "__version__", "")
    return f"{library} {version} no longer has {what}; use {replacement}."


def _for_name(error: AttributeError | ImportError) -> str | None:
    if isinstance(error, ImportError):
        module, name = error.name, getattr(error, "name_from", None)
    elif inspect.ismodule(error.obj):
        module, name = error.obj.__name__, error.name
    else:
        module, name = type(error.obj).__module__, error.name
    replacement = NAMES.get(_library(module), {}).get(name or "")
    return _gone(_library(module), str(name), replacement) if replacement else None


def _for_key(error: KeyError, frames: list[FrameType]) -> str | None:
    called = {frame.f_code.co_qualname for frame in frames}
    if "Series.__getitem__" in called and error.args and type(error.args[0]) is int:
        return "A Series takes a number as a label; for a position, use .iloc[]."
    if "GroupBy.apply" in called:
        return "apply() leaves out the grouping columns; a group's key is its .name."
    return None


def _for_argument(qualified: str, argument: str) -> str | None:
    owner = vars(sys.modules["__main__"]).get(qualified.partition(".")[0])
    if getattr(owner, "__module__", None) == "__main__":
        return None  # the user's own, of the same name
    function = qualified.removesuffix(".__init__").rpartition(".")[2]
    for library, replacements in ARGUMENTS.items():
        if library in sys.modules and (text := replacements.get(f"{function}.{argument}")):
            return _gone(library, f"{argument}= there", text)
    return None
