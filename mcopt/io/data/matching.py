"""Find a model's columns in a table to be predicted: by name, or else by position."""

from .cells import Cells, folded, quoted, some
from .dataset import Schema
from .label_column import evident_label, has_classes
from .labels import LABEL_NAMES
from .options import Options, listed
from .roles import Names, find, is_row_names

Roles = tuple[list[Cells], list[Cells]]


def match(columns: list[Cells], options: Options, schema: Schema) -> Roles:
    """Return the columns that hold the schema's features, in its order, and any label columns."""
    for name in ("categorical", "weights"):
        if getattr(options, name) is not None:
            raise ValueError(f"--{name} does not apply: the model says what each column is")
    labels = [find(columns, key) for key in listed(options.label)]
    dropped = {find(columns, key) for key in listed(options.drop)}
    has_header = any(column.name for column in columns)
    if has_header and any(schema.names[column.position] for column in schema.columns):
        features, label = _by_name([c for c in columns if c not in dropped], schema)
    else:
        if has_header and len(columns) > len(schema.columns) and is_row_names(columns[0]):
            dropped.add(columns[0])
        features, label = _by_position(columns, labels, dropped, schema)
    if both := set(labels).intersection(features):
        raise ValueError(f"{both.pop()} is a feature of the model, and cannot be the label")
    return features, labels or label


def _by_name(columns: list[Cells], schema: Schema) -> Roles:
    names, unnamed = Names(columns), {c.position: c for c in columns if not c.name}

    def column_at(position: int) -> Cells | None:
        return names.get(name) if (name := schema.names[position]) else unnamed.get(position)

    found = {column.position: column_at(column.position) for column in schema.columns}
    if absent := [quoted(schema.names[at]) for at, column in found.items() if column is None]:
        raise ValueError(f"the model needs columns that are not in the header: {some(absent)}")
    features = [column for column in found.values() if column]
    if schema.label is not None:
        return features, [label] if (label := column_at(schema.label)) else []
    return features, [c for c in columns if folded(c.name) in LABEL_NAMES and c not in features][:1]


def _by_position(
    columns: list[Cells], labels: list[Cells], dropped: set[Cells], schema: Schema
) -> Roles:
    """Accept all the training file's columns or only those used, with the label or without."""
    used = [column.position for column in schema.columns]
    label = [] if labels or schema.label is None else [schema.label]
    unlabelled = [position for position in range(len(schema.names)) if position != schema.label]
    given = [column for column in columns if column not in labels]
    kept = [column for column in given if column not in dropped]
    if not labels and schema.label is None and len(kept) == len(used) + 1:
        labels = [evident_label(kept)]
        kept.remove(labels[0])
    if label and not dropped and len(given) == len(unlabelled) == len(used) + 1:
        whole, short = (
            dict(zip(sorted(one), given, strict=True)) for one in (unlabelled, used + label)
        )
        if any(whole[position] is not short[position] for position in used):
            _refuse_a_guess(whole[(set(unlabelled) - set(used)).pop()], short[label[0]])
    for candidates, positions in [
        (given, unlabelled + label),
        (given, unlabelled),
        (kept, used + label),
        (kept, used),
        (kept, unlabelled + label),
    ]:
        if len(candidates) == len(positions):
            at = dict(zip(sorted(positions), candidates, strict=True))
            if dropped.isdisjoint(features := [at[position] for position in used]):
                return features, labels or [at[p] for p in label if p in at and at[p] in kept]
    raise ValueError(
        f"there are {len(columns)} columns, but the model takes {len(used)} and perhaps a label; "
        "without names in both files, columns match by position (see --drop and --label)"
    )


def _refuse_a_guess(unused: Cells, label: Cells) -> None:
    """One column is extra: the one that training left out, unless it looks more like the label."""
    is_distinct = len(unused.categories[0]) == len(unused.lines)
    is_identifier = is_distinct and (unused.is_text or not (unused.numbers % 1).any())
    if has_classes(label) and not is_identifier:
        raise ValueError(
            f"{label} may be the label, or {unused} the column that training left out; run again "
            f"with --label {label.position + 1} or with --drop {unused.position + 1}"
        )
