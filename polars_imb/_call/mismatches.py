"""Labels that are valid, but so unlikely to be meant that a good model would look bad.

A frame function judges all its cells together. An expression sees one group, where a class may
be absent by chance, so it refuses only what chance cannot explain.
"""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from polars_imb._call.columns import Input, Label, is_text
from polars_imb._call.faults import Fault, among, first_message, guarded, only, quoted, sentence
from polars_imb._call.labelling import Labelling
from polars_imb._polars import INT128, Getter, count_true, element, struct, zero_like

#: How files and other libraries write a missing value as text.
MISSING_MARKERS = ("", "NA", "N/A", "NaN", "nan", "null", "NULL", "None", "<NA>", "?")
#: With fewer rows, two columns of the same codes may well show different ones.
ENOUGH_ROWS = 30


class _Span(NamedTuple):
    """What tells how a numeric column numbers its classes."""

    low: pl.Expr
    high: pl.Expr
    has_zero: pl.Expr

    @classmethod
    def of(cls, labels: pl.Expr) -> _Span:
        is_zero = labels == zero_like(labels)
        return cls(labels.min().cast(pl.Float64), labels.max().cast(pl.Float64), is_zero.any())


def frame_mismatches(labelling: Labelling, counted: pl.Expr | None, size: pl.Expr) -> list[Fault]:
    """Checks on all the rows (or cells) of a frame. `size` is how many rows they stand for."""
    if not (_can_mismatch(labelling) or "multiclass" in labelling.task.kinds):
        return []
    # The distinct labels go into a list of one struct, so that they are found only once.
    names = [f"seen:{index}" for index in range(len(labelling.sources))]
    found = (_seen(labelling, source, counted).implode() for source in labelling.sources)
    packed = pl.list(struct({**dict(zip(names, found, strict=True)), "size": size}))
    seen, is_many = (
        [element(name).explode() for name in names],
        element("size").first() >= ENOUGH_ROWS,
    )
    classes = pl.concat(seen).unique().sort()
    mismatches = _absent_positive(labelling, classes)
    if is_text(labelling.dtype):
        mismatches, is_many = mismatches + _spelling(labelling, classes), pl.lit(True)
    elif len(seen) == 2:
        are_pairs = (seen[0].len() == 2) & (seen[1].len() == 2)
        mismatches.append(
            _codes(labelling, [_Span.of(labels) for labels in seen], is_many | are_pairs)
        )
    if len(seen) == 2:
        mismatches.append(_nothing_in_common(labelling, seen, classes, is_many))
    mismatches += _unscored(labelling, classes)
    if not mismatches:
        return []
    if is_text(labelling.dtype) or labelling.task.classes_with_scores:
        is_suspect = packed.list.agg(pl.any_horizontal(mismatch.found for mismatch in mismatches))
    else:
        # Numbers that match nearly always have the same lowest label, which is quick to test.
        truth, last = (only(labelling.sources[i].values, counted) for i in (0, -1))
        is_suspect = truth.min() != last.min()
        if _may_lack_positive(labelling):
            is_suspect |= ~among(labelling.is_positive(labelling.truth), counted).any()
    return [Fault(is_suspect, packed.list.agg(first_message(mismatches)))]


def check_group(labelling: Labelling, counted: pl.Expr | None) -> pl.Expr | None:
    """The same checks, as far as the rows of one group can tell; or None if none applies.

    The expression fails on a mismatch. Else it tells whether the group lacks the positive class.
    """
    if not _can_mismatch(labelling):
        return None
    if is_text(labelling.dtype):
        return _check_text(labelling, counted)
    # Numbers need only plain reductions, which stream and slide along windows.
    fields = {"size": pl.len() if counted is None else count_true(counted)}
    spans = []
    for index, source in enumerate(labelling.sources):
        names = [f"{part}:{index}" for part in _Span._fields]
        fields |= dict(zip(names, _Span.of(_masked(source, counted)), strict=True))
        spans.append(_Span(*map(element, names)))
    verdict = pl.lit(False)
    if _may_lack_positive(labelling):
        sources = labelling.sources
        fields["occurs"] = pl.any_horizontal(
            among(labelling.is_positive(i), counted).any() for i in sources
        )
        lowest, highest = (
            pl.min_horizontal(s.low for s in spans),
            pl.max_horizontal(s.high for s in spans),
        )
        verdict = ~element("occurs") & (lowest < highest).fill_null(False)
    elif len(spans) == 1:
        return None
    if len(spans) == 2:
        verdict = guarded(verdict, [_codes(labelling, spans, element("size") >= ENOUGH_ROWS)])
    return pl.list(struct(fields)).list.eval(verdict).list.first()


def class_mismatches(labelling: Labelling, get: Getter, size: pl.Expr) -> list[Fault]:
    """`check_group` for numeric labels, from the counts of each class instead of the rows."""
    if not _can_mismatch(labelling):
        return []
    counts = [get("tp") + get("fn"), get("tp") + get("fp")]
    spans = [_Span.of(pl.when(count > 0).then(get("label"))) for count in counts]
    return [_codes(labelling, spans, size >= ENOUGH_ROWS)]


def _check_text(labelling: Labelling, counted: pl.Expr | None) -> pl.Expr:
    """Working on a short list of the labels lets the group-by round it stream."""
    declared, may_lack, lists = labelling.declared, _may_lack_positive(labelling), []
    for source in labelling.sources:
        labels = _masked(source, counted)
        if len(declared) > 1 and not may_lack:  # probably all, so no window has any to look at
            labels = labels.filter(~_is_in(labels, declared, source.dtype))
        lists.append(labels.unique().implode().cast(pl.List(pl.String)))
    seen, label = pl.concat_list(lists).list.drop_nulls().list.unique(), element("seen")
    named = pl.lit(_named(labelling).to_list(), pl.List(pl.String))
    each = pl.element()
    # Polars runs the full check group by group, so it gets only the groups that could fail it.
    is_suspect = (_core(each).n_unique() < each.len()) | _is_marker(each).any()
    suspects = pl.when(pl.concat_list(label, named).list.unique().list.agg(is_suspect)).then(label)
    mismatch = Fault(pl.lit(True), suspects.list.agg(first_message(_spelling(labelling, each))))
    verdict = label.list.agg(_lacks_positive(labelling, each)) if may_lack else pl.lit(False)
    return pl.list(pl.struct(seen=seen)).list.eval(guarded(verdict, [mismatch])).list.first()


def _may_lack_positive(labelling: Labelling) -> bool:
    task = labelling.task
    return task.positive is not None and task.positive not in (
        *labelling.declared,
        *task.classes_with_scores,
    )


def _lacks_positive(labelling: Labelling, classes: pl.Expr) -> pl.Expr:
    """Whether there are two or more distinct labels, and `positive` is none of them."""
    is_positive = labelling.is_positive(labelling.truth.cast(labelling.dtype).at(classes))
    return ~is_positive.any() & (classes.len() > 1)


def _can_mismatch(labelling: Labelling) -> bool:
    dtypes = [source.dtype for source in labelling.sources]
    return not all(dtype == pl.Boolean or isinstance(dtype, pl.Enum) for dtype in dtypes)


def _masked(source: Input, counted: pl.Expr | None) -> pl.Expr:
    """The labels, with nulls for rows that do not count. A filter would copy every window."""
    return source.values if counted is None else pl.when(counted).then(source.values)


def _seen(labelling: Labelling, source: Input, counted: pl.Expr | None) -> pl.Expr:
    return only(source.values, counted).unique().drop_nulls().cast(labelling.dtype)


def _is_in(values: pl.Expr, labels: Iterable[Label], dtype: pl.DataType) -> pl.Expr:
    held = pl.Series(list(labels), strict=False).cast(dtype, strict=False)
    return values.is_in(pl.lit(held.to_list(), pl.List(dtype)))


def _columns(labelling: Labelling) -> str:
    return " and ".join(map(str, labelling.sources))


def _shown(labelling: Labelling, labels: pl.Expr) -> pl.Expr:
    return quoted(labelling.truth.cast(labelling.dtype).at(labels).text)


def _absent_positive(labelling: Labelling, classes: pl.Expr) -> list[Fault]:
    if not _may_lack_positive(labelling):
        return []
    message = sentence(
        f"positive={labelling.task.positive!r} occurs nowhere in {labelling.truth}, which has ",
        _shown(labelling, classes),
        "; check its spelling, or list it in labels=[...] if it is rightly absent",
    )
    return [Fault(_lacks_positive(labelling, classes), message)]


def _named(labelling: Labelling) -> pl.Series:
    """The text labels that the call itself names."""
    task = labelling.task
    positive = [] if task.positive is None else [task.positive]
    return pl.Series([*positive, *task.classes_with_scores, *labelling.declared], dtype=pl.String)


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

    mismatches = [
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
        return mismatches
    markers = classes.filter(_is_marker(classes) & ~_is_in(classes, named, text))
    message = sentence(
        "the text ",
        quoted(markers),
        f" in {_columns(labelling)} looks like a missing value; replace it with null and pass "
        "ignore_nulls=True, or declare it in an Enum or labels=[...] if it is a class",
    )
    return [*mismatches, Fault(markers.len() > 0, message)]


def _codes(labelling: Labelling, spans: list[_Span], is_no_chance: pl.Expr) -> Fault:
    """Two numeric columns that number the same classes differently, as -1/+1 and 0/1 do."""
    patterns = []
    for ours, theirs in (spans, spans[::-1]):
        only_they_have_zero = (theirs.low == 0) & ~ours.has_zero & (ours.low < ours.high)
        is_binary = theirs.high <= 1
        is_shifted = (ours.low == 1) & (ours.high == theirs.high + 1)
        # Of two classes, `positive=1` says that 1 is the same one in both columns.
        differ = is_shifted & ~is_binary if labelling.task.positive == 1 else is_shifted | is_binary
        patterns.append(only_they_have_zero & differ)
    found = patterns[0] | patterns[1]
    if all(source.dtype != pl.Boolean for source in labelling.sources):
        found &= is_no_chance  # a Boolean has no third class that chance could have left out
    ends = [end for span in spans for end in (span.low, span.high)]
    if declared := labelling.declared:
        found &= pl.any_horizontal(~_is_in(end, declared, pl.Float64()) for end in ends)
    shown = [end.cast(INT128, strict=False) for end in ends]
    truth, prediction = labelling.sources
    message = sentence(
        *(f"{truth} runs from ", shown[0], " to ", shown[1]),
        *(f" but {prediction} runs from ", shown[2], " to ", shown[3]),
        ", so their labels do not match; map both to the same labels, or list all of them in "
        "labels=[...] if that is meant",
    )
    return Fault(found, message)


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
    scored = labelling.task.classes_with_scores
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
    mismatches = [Fault((absent.len() > 0) & (unscored.len() > 0), message)]
    if "multiclass" in labelling.task.kinds:
        message = sentence(
            "y_score has no column for the labels ",
            _shown(labelling, unscored),
            f" of {labelling.truth}; a metric or average over all classes needs one for each",
        )
        mismatches.append(Fault(unscored.len() > 0, message))
    return mismatches
