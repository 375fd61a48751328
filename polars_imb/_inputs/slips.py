"""Labels that are valid, but so unlikely to be meant that a good model would look bad.

A frame function judges all its cells together. An expression sees one group, where a class may
be absent by chance, so it refuses only what chance cannot explain.
"""

from collections.abc import Iterable

import polars as pl

from polars_imb._inputs.columns import Input, Label, is_text
from polars_imb._inputs.faults import Fault, among, first_message, only, quoted, sentence
from polars_imb._inputs.labelling import Labelling
from polars_imb._polars import count_true

#: How files and other libraries write a missing value as text.
MISSING_MARKERS = ("", "NA", "N/A", "NaN", "nan", "null", "NULL", "None", "<NA>", "?")
#: With fewer rows, two columns of the same codes may well show different ones.
ENOUGH_ROWS = 30


def frame_slips(labelling: Labelling, counted: pl.Expr | None, size: pl.Expr) -> list[Fault]:
    """Checks on all the rows (or cells) of a frame. `size` is how many rows they stand for."""
    if not (_can_slip(labelling) or "multiclass" in labelling.task.kinds):
        return []
    seen = [_seen(labelling, source, counted) for source in labelling.sources]
    classes = pl.concat(seen).unique().sort()
    slips = _absent_positive(labelling, classes, counted)
    is_no_chance = pl.lit(True) if is_text(labelling.dtype) else size >= ENOUGH_ROWS
    if is_text(labelling.dtype):
        slips += _spelling(labelling, classes)
    elif len(seen) == 2:
        are_pairs = (seen[0].len() == 2) & (seen[1].len() == 2)
        slips += _codes(labelling, counted, is_no_chance | are_pairs)
    if len(seen) == 2:
        slips.append(_nothing_in_common(labelling, seen, classes, is_no_chance))
    return slips + _unscored(labelling, classes)


def group_slips(labelling: Labelling, counted: pl.Expr | None) -> list[Fault]:
    """The same checks, as far as the rows of one group can tell."""
    if not _can_slip(labelling):
        return []
    if not is_text(labelling.dtype):
        if len(labelling.sources) == 1:
            return []
        size = pl.len() if counted is None else count_true(counted)
        return _codes(labelling, counted, size >= ENOUGH_ROWS)
    # Working on a short list of the labels lets the group-by round it stream.
    declared, lists = labelling.declared, [pl.lit(_named(labelling).to_list(), pl.List(pl.String))]
    for source in labelling.sources:
        labels = _masked(source, counted)
        if len(declared) > 1:  # probably all, and then no window has a label to look at
            labels = labels.filter(~_is_in(labels, declared, source.dtype))
        lists.append(labels.unique().implode().cast(pl.List(pl.String)))
    seen, label = pl.concat_list(lists).list.drop_nulls().list.unique(), pl.element()
    # Polars runs the full check group by group, so it gets only the groups that could fail it.
    is_suspect = (_core(label).n_unique() < label.len()) | _is_marker(label).any()
    suspects = pl.when(seen.list.agg(is_suspect)).then(seen)
    return [Fault(pl.lit(True), suspects.list.agg(first_message(_spelling(labelling, label))))]


def lacks_positive(labelling: Labelling, counted: pl.Expr | None) -> pl.Expr | None:
    """Whether two or more labels occur, and the undeclared `positive` is none of them."""
    task = labelling.task
    if task.positive is None or task.positive in (*labelling.declared, *task.scored):
        return None
    if labelling.dtype == pl.Boolean:
        return None
    occurs = (among(labelling.is_positive(source), counted).any() for source in labelling.sources)
    labels = [_masked(source, counted) for source in labelling.sources]
    lowest = pl.min_horizontal(values.min().cast(labelling.dtype) for values in labels)
    highest = pl.max_horizontal(values.max().cast(labelling.dtype) for values in labels)
    return ~pl.any_horizontal(occurs) & (lowest != highest).fill_null(False)


def _can_slip(labelling: Labelling) -> bool:
    dtypes = [source.dtype for source in labelling.sources]
    return not all(dtype == pl.Boolean or isinstance(dtype, pl.Enum) for dtype in dtypes)


def _masked(source: Input, counted: pl.Expr | None) -> pl.Expr:
    """The labels, with nulls for rows that do not count. A filter would copy every window."""
    return source.values if counted is None else pl.when(counted).then(source.values)


def _seen(labelling: Labelling, source: Input, counted: pl.Expr | None) -> pl.Expr:
    return only(source.values, counted).unique().drop_nulls().cast(labelling.dtype)


def _is_in(values: pl.Expr, labels: Iterable[Label], dtype: pl.DataType) -> pl.Expr:
    return values.is_in(pl.Series(list(labels), strict=False).cast(dtype, strict=False).implode())


def _columns(labelling: Labelling) -> str:
    return " and ".join(map(str, labelling.sources))


def _shown(labelling: Labelling, labels: pl.Expr) -> pl.Expr:
    return quoted(labelling.truth.cast(labelling.dtype).at(labels).text)


def _absent_positive(
    labelling: Labelling, classes: pl.Expr, counted: pl.Expr | None
) -> list[Fault]:
    if (is_absent := lacks_positive(labelling, counted)) is None:
        return []
    message = sentence(
        f"positive={labelling.task.positive!r} occurs nowhere in {labelling.truth}, which has ",
        _shown(labelling, classes),
        "; check its spelling, or list it in labels=[...] if it is rightly absent",
    )
    return [Fault(is_absent, message)]


def _named(labelling: Labelling) -> pl.Series:
    """The text labels that the call itself names."""
    task = labelling.task
    positive = [] if task.positive is None else [task.positive]
    return pl.Series([*positive, *task.scored, *labelling.declared], dtype=pl.String)


def _visible(labels: pl.Expr) -> pl.Expr:
    return labels.str.normalize("NFKC").str.replace_all(r"\p{Cf}", "")


def _tidy(labels: pl.Expr) -> pl.Expr:
    return labels.str.strip_chars().str.to_lowercase()


def _core(labels: pl.Expr) -> pl.Expr:
    """What all the ways of writing a label have in common."""
    return _tidy(_visible(labels)).str.replace(r"^([+-]?\d+)\.0*$", "$1")


def _is_marker(labels: pl.Expr) -> pl.Expr:
    return _is_in(_visible(labels).str.strip_chars(), MISSING_MARKERS, pl.String())


def _spelling(labelling: Labelling, classes: pl.Expr) -> list[Fault]:
    """Text labels that are one class written in two ways, or that stand for a missing value."""
    named, text = _named(labelling), pl.String()
    classes = classes.cast(text).append(pl.lit(named)).unique().sort()
    is_undeclared = ~_is_in(classes, labelling.declared, text)

    def variants(folded: pl.Expr, difference: str, cleaning: str) -> Fault:
        suspects = folded.filter(folded.is_duplicated() & is_undeclared)
        message = sentence(
            "labels ",
            quoted(classes.filter(folded == suspects.first())),
            f" for {_columns(labelling)} differ only in {difference}; clean them with {cleaning}, "
            "or declare them in an Enum if they are different classes",
        )
        return Fault(suspects.len() > 0, message)

    slips = [
        variants(
            _tidy(classes),
            "letter case or surrounding spaces",
            ".str.strip_chars().str.to_lowercase()",
        ),
        variants(
            _core(classes),
            "Unicode form, an invisible character or a trailing '.0'",
            ".str.normalize('NFKC') and .str.replace_all(...)",
        ),
    ]
    if labelling.task.shows_classes:
        return slips
    markers = classes.filter(_is_marker(classes) & ~_is_in(classes, named, text))
    message = sentence(
        "the text ",
        quoted(markers),
        f" in {_columns(labelling)} looks like a missing value; replace it with null and pass "
        "ignore_nulls=True, or declare it in an Enum or labels=[...] if it is a class",
    )
    return [*slips, Fault(markers.len() > 0, message)]


def _codes(labelling: Labelling, counted: pl.Expr | None, is_no_chance: pl.Expr) -> list[Fault]:
    """Two numeric columns that number the same classes differently, as -1/+1 and 0/1 do."""
    if any(source.dtype == pl.Boolean for source in labelling.sources):
        is_no_chance = pl.lit(True)  # a Boolean has no third class that chance could have left out
    declared = labelling.declared
    labels = [_masked(source, counted) for source in labelling.sources]
    ends = [(v.min().cast(pl.Float64), v.max().cast(pl.Float64)) for v in labels]
    patterns = []
    for ours, theirs in ((0, 1), (1, 0)):
        (low, high), (their_low, their_high) = ends[ours], ends[theirs]
        counts_from_zero = (
            (their_low == 0) & (low < high) & ~(labels[ours].cast(pl.Float64) == 0).any()
        )
        is_binary = their_high <= 1
        is_shifted = (low == 1) & (high == their_high + 1)
        # Of two classes, `positive=1` says that 1 is the same one in both columns.
        differ = is_shifted & ~is_binary if labelling.task.positive == 1 else is_shifted | is_binary
        patterns.append(counts_from_zero & differ)
    is_undeclared = pl.any_horizontal(
        ~_is_in(end, declared, pl.Float64()) for pair in ends for end in pair
    )
    ranges = [
        sentence(f"{source} runs from ", source.at(v.min()).text, " to ", source.at(v.max()).text)
        for source, v in zip(labelling.sources, labels, strict=True)
    ]
    message = sentence(
        ranges[0],
        " but ",
        ranges[1],
        ", so their labels do not match; map both to the same labels, or list all of them in "
        "labels=[...] if that is meant",
    )
    return [Fault(pl.any_horizontal(patterns) & is_no_chance & is_undeclared, message)]


def _nothing_in_common(
    labelling: Labelling, seen: list[pl.Expr], classes: pl.Expr, is_no_chance: pl.Expr
) -> Fault:
    truth, prediction = (labels.len() for labels in seen)
    is_apart = (truth > 1) & (prediction > 1) & (classes.len() == truth + prediction)
    is_declared = _is_in(classes, labelling.declared, labelling.dtype).all()
    message = (
        f"{_columns(labelling)} have no label in common; map both to the same labels, "
        "or list all of them in labels=[...] if that is meant"
    )
    return Fault(is_apart & is_no_chance & ~is_declared, message)


def _unscored(labelling: Labelling, classes: pl.Expr) -> list[Fault]:
    """A mapping of classes to scores, with a key that is no label and a label that is no key."""
    scored = labelling.task.scored
    if not scored:
        return []
    declared = labelling.declared
    keys = pl.lit(labelling.series(label for label in scored if label not in declared))
    absent = keys.filter(~keys.is_in(classes.implode()))
    unscored = classes.filter(~_is_in(classes, scored, labelling.dtype))
    message = sentence(
        "y_score has the keys ",
        _shown(labelling, absent),
        f", which occur nowhere in {labelling.truth}, and none for its labels ",
        _shown(labelling, unscored),
        "; use the labels as keys, or list the keys in labels=[...] if they are rightly absent",
    )
    slips = [Fault((absent.len() > 0) & (unscored.len() > 0), message)]
    if "multiclass" in labelling.task.kinds:
        message = sentence(
            "y_score has no column for the labels ",
            _shown(labelling, unscored),
            f" of {labelling.truth}; a metric or average over all classes needs one for each",
        )
        slips.append(Fault(unscored.len() > 0, message))
    return slips
