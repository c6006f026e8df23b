"""Finding each table's own id, and the columns that refer to other tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.data.readers import names
from graphbert_cli.data.readers.database import words
from graphbert_cli.data.readers.database.schema import ID, IGNORED, KEY_TO, Schema, composite_key
from graphbert_cli.data.readers.database.sqlite import Declared
from graphbert_cli.data.readers.database.times import holds_times
from graphbert_cli.data.readers.numbers import without_missing
from graphbert_cli.data.readers.table import is_text, mask
from graphbert_cli.data.readers.two_sided import PARTS, are_two_kinds, says_two_sided
from graphbert_cli.data.splits import stable_hash
from graphbert_cli.errors import InputError

_MATCHED, _SURELY_MATCHED, _ALL_MATCHED = 0.5, 0.9, 0.99
_FEW_OF_ITS_IDS = 0.1
_MOST_COMPARED = 20_000
NODES = "nodes"  # the kind of the two ends of a link, where no table has them


def take_declared(schema: Schema, declared: dict[str, Declared]) -> None:
    tables = {name.casefold(): name for name in schema.tables}
    for table in schema.tables:
        primary = declared.get(table, ([], []))[0]
        if len(primary) == 1 and not schema.id_of(table):
            schema.roles[table].setdefault(primary[0], ID)
    for table, source in schema.tables.items():
        for columns, written, theirs in declared.get(table, ([], []))[1]:
            columns = [source.find(name) or name for name in columns]
            if any(schema.roles[table].get(name, ID) != ID for name in columns):
                continue
            if len(columns) > 1:
                raise composite_key(source.origin, ", ".join(columns))
            target = tables.get(written.casefold(), written)
            own = schema.id_of(target) if target in schema.tables else None
            if theirs and own and theirs[0].casefold() != own.casefold():
                raise InputError(
                    f"{source.origin}: {columns[0]} refers to {target}.{theirs[0]}, but the id of "
                    f"{target} is {own}. Use --id {target}.{theirs[0]}, or --ignore "
                    f"{table}.{columns[0]}."
                )
            schema.refer(table, columns[0], target)


def infer_keys(schema: Schema) -> None:
    for table in schema.tables:
        if not schema.id_of(table) and (own := _own_id(schema, table)):
            schema.roles[table][own] = ID
    for table in schema.tables:
        _find_ends(schema, table)
        own = schema.id_of(table)
        if own and schema.roles[table][own] == ID and words.stem(own):
            _extends(schema, table, own)
        for column in sorted(schema.free(table), key=_names_a_part):
            _find_target(schema, table, column)
    if len(schema.tables) == 1:
        _find_lone_keys(schema, *schema.tables)
    _warn_of_composite_keys(schema)


def _could_be_id(schema: Schema, table: str, column: str) -> bool:
    cells = schema.tables[table].column(column)
    if pa.types.is_floating(kind := cells.type):  # as pandas makes of ids with a blank among them
        first = np.asarray(cells[:_MOST_COMPARED].drop_null())
        return not np.any(first[np.isfinite(first)] % 1)
    return is_text(kind) or pa.types.is_integer(kind) or words.is_id(column)


def _is_unique(schema: Schema, table: str, column: str) -> bool:
    cells = schema.coded(table, column)
    return len(cells.dictionary) == len(cells) and not cells.dictionary.null_count


def _own_id(schema: Schema, table: str) -> str | None:
    free = [name for name in schema.free(table) if _could_be_id(schema, table, name)]
    others = [other for other in schema.tables if other != table]
    elsewhere = {names.plain(name) for other in others for name in schema.columns[other]}
    ends = {end for pair in names.end_names(free) for end in pair}
    named = [n for n in free if names.plain(n) in (*names.ID, "uuid", "guid", "pk")]
    named += [n for n in free if words.is_id(n) and words.is_named_for(n, schema.short(table))]
    if len(list(filter(words.is_id, free))) == 2:  # `friend_id` in `friends` is a link's end
        named = [name for name in named if not _names_a_part(name)]
    # The first column, if nothing speaks against it: `qualifyId`, `sku`, or `paper` in `nodes`.
    first = [
        name
        for name in free[:1]
        if name not in ends
        and not any(words.is_named_for(name, schema.short(other)) for other in others)
        and (
            words.begins_like(name, schema.short(table))
            or words.mentions(name, schema.short(table))
            or names.plain(table) in names.NODE_TABLES
            or names.plain(name) in ("code", "key")
            or (names.plain(name) in elsewhere and sum(map(words.is_id, free)) <= words.is_id(name))
            or (words.is_id(name) and sum(map(words.is_id, free)) != 2)
        )
        and not words.has_any(name, words.TIME)
    ]
    for name in named + first:
        if _is_unique(schema, table, name):
            return name
    if named and any(
        words.mentions(c, schema.short(table)) for other in others for c in schema.columns[other]
    ):
        return named[0]  # reading it names the repeated or blank id
    return None


def _names_a_part(column: str) -> bool:
    return bool(PARTS.intersection(words.stem(column)))


def match_rate(schema: Schema, table: str, column: str, target: str) -> float:
    """The share of a column's distinct values, or of a sample of them, that are ids of a table."""
    values = without_missing(schema.coded(table, column).dictionary).drop_null()
    if len(values) > _MOST_COMPARED:
        values = values.filter(stable_hash(values, 0) % (len(values) // _MOST_COMPARED + 1) == 0)
    ids = schema.coded(target, str(schema.id_of(target))).dictionary
    return pc.count_distinct(pc.index_in(ids, values)).as_py() / len(values) if len(values) else 0


def _fitting(schema: Schema, table: str, column: str, least: float) -> list[str]:
    keyed = [other for other in sorted(schema.tables) if schema.id_of(other)]
    return [other for other in keyed if match_rate(schema, table, column, other) >= least]


def _find_ends(schema: Schema, table: str) -> None:
    """A pair such as source and target, or sender_id and receiver_id."""
    source, options, free = schema.tables[table], schema.options, schema.free(table)
    given = [source.find(end or "") for end in (options.edge_source, options.edge_target)]
    pairs = [given] if all(given) else [list(pair) for pair in names.end_names(free)]
    pairs = pairs or [free[:2]] * (free[:2] == ["1", "2"])
    if not pairs and names.plain(table) in names.EDGE_TABLES and not any(map(words.is_id, free)):
        pairs = [free[:2]] * (len(free) > 1 and not schema.references(table))
    for ends in ([str(end) for end in pair] for pair in pairs[:1]):
        is_span = names.plain(ends[0]) in ("start", "from") and holds_times(source, ends[0])
        if is_span or not all(end in free and _could_be_id(schema, table, end) for end in ends):
            continue
        if kinds := _two_kinds(schema, table, ends):
            for end, kind in zip(ends, kinds, strict=True):
                _find_target(schema, table, end)
                schema.roles[table].setdefault(end, KEY_TO + _free_name(schema, kind))
            continue
        fits = [[t for t in _fitting(schema, table, end, _MATCHED) if t != table] for end in ends]
        shared = [other for other in fits[0] if other in fits[1]]
        for end, own in zip(ends, fits, strict=True):
            # Small numbers are ids of many tables. They use up most ids of the right one.
            fit = {
                other: match_rate(schema, table, end, other) ** 4
                * min(1, _coverage(schema, table, end, other))
                for other in shared or own
            }
            targets = sorted(fit, key=lambda other: -fit[other])
            shared = shared and targets[:1]
            schema.refer(table, end, targets[0] if targets else _free_name(schema, NODES))
            if len(targets) > 1 and fit[targets[1]] > fit[targets[0]] / 3:
                _tell_of_rival(schema, table, end, targets)


def _two_kinds(schema: Schema, table: str, ends: list[str]) -> list[str]:
    """Their names, if the ends of a link are surely two kinds of thing."""
    if says_two_sided(schema.tables[table]):
        return ["sources", "targets"]
    return ["_".join(words.stem(end)) for end in ends] if are_two_kinds(*ends) else []


def _find_lone_keys(schema: Schema, table: str) -> None:
    """In a lone table whose names hint at none: the entity's column, or else the first two."""
    free = [name for name in schema.free(table) if _could_be_id(schema, table, name)]
    entity = schema.options.entity or ""
    if own := [name for name in free if entity and words.is_named_for(name, entity)]:
        schema.refer(table, own[0], _free_name(schema, entity))
    ends = schema.tables[table].names[:2]
    is_timed = any(holds_times(schema.tables[table], name) for name in ends)
    if schema.references(table) or is_timed or free[:2] != ends or len(ends) < 2:
        return
    kinds = _two_kinds(schema, table, ends) or [NODES] * 2
    for end, kind in zip(ends, kinds, strict=True):
        schema.refer(table, end, _free_name(schema, kind))
    if kinds[0] == kinds[1]:
        schema.findings.warnings.append(
            f"{ends[0]} and {ends[1]} are read as the two ends of a link, with ids of one kind. If "
            f"they are of two, use --key {ends[0]}=NAME --key {ends[1]}=OTHER."
        )


def _extends(schema: Schema, table: str, own: str) -> None:
    """A table with one row for each of another's, such as `profiles` with its `user_id`."""
    if not words.is_named_for(own, schema.short(table)):
        for other in sorted(schema.tables):
            is_named = schema.id_of(other) and words.is_named_for(own, schema.short(other))
            if is_named and match_rate(schema, table, own, other) >= _MATCHED:
                schema.refer(table, own, other)


def _find_target(schema: Schema, table: str, column: str) -> None:
    if not _could_be_id(schema, table, column):
        return
    place, is_id = f"{table}.{column}", words.is_id(column)
    if hinted := _hinted(schema, table, column):
        rates = {other: match_rate(schema, table, column, other) for other in hinted}
        matched = [other for other in hinted if rates[other] >= (_MATCHED if is_id else 0.8)]
        # Few of its ids may be listed, as in a sample. That is no reason to join it to nothing.
        matched = matched or [
            t for t in hinted if rates[t] and is_id and words.is_named_for(column, schema.short(t))
        ]
        if matched:
            schema.refer(table, column, matched[0])
            if len(matched) > 1 and not words.is_named_for(column, schema.short(matched[0])):
                _tell_of_rival(schema, table, column, matched)
            return
        if is_id and schema.coded(table, column).dictionary.drop_null():
            schema.findings.warnings.append(
                f"{place} is named like a key to {hinted[0]}, but only {rates[hinted[0]]:.0%} of "
                f"its values are ids there, so it is not joined. Write the ids alike, or insist "
                f"with --key {place}={hinted[0]}."
            )
    people, are_codes = (
        _people_with(schema, table, column),
        _looks_like_codes(schema, table, column),
    )
    is_other_end = _is_other_end(schema, table, column)
    if not (is_id or are_codes or people or is_other_end):
        return
    fits = people or _fitting(schema, table, column, _SURELY_MATCHED)
    if len(fits) == 1 and (are_codes or people):
        schema.refer(table, column, fits[0])
        schema.findings.notes.append(
            f"{place} is read as a key to {fits[0]}, whose ids it holds. If it is none, use "
            f"--category {place}."
        )
    elif is_id or is_other_end:
        _without_table(schema, table, column, fits)


def _is_other_end(schema: Schema, table: str, column: str) -> bool:
    """As `friend` is beside a key in the first two columns, and `first_name` is not."""
    ends = set(schema.columns[table][:2])
    is_part = PARTS.intersection(words.stem(column)[-1:])
    return bool(is_part and column in ends and ends & set(schema.references(table)))


def _hinted(schema: Schema, table: str, column: str) -> list[str]:
    """The tables that a column's name points to, the likeliest first."""
    keyed = {other: own for other in sorted(schema.tables) if (own := schema.id_of(other))}
    roots = {t: schema.short(t) for t, own in keyed.items() if schema.roles[t][own] == ID}
    others, stem = (
        {other: name for other, name in roots.items() if other != table},
        words.stem(column),
    )
    found = []
    if words.may_be_a_key(column):
        found += [other for other, name in others.items() if words.is_named_for(column, name)]
        among = roots if words.is_id(column) else others
        found += [other for other, name in among.items() if words.mentions(column, name)]
    if names.plain(column) not in ("id", "code", "key", "name"):
        found += [other for other in others if names.plain(keyed[other]) == names.plain(column)]
    if words.is_id(column):
        found += [other for other, name in others.items() if words.begins_like(column, name)]
        found += [t for t in roots if (ids := words.stem(keyed[t])) and stem[-len(ids) :] == ids]
    if table in keyed and "".join(stem) in words.SELF:
        found.append(table)
    return list(dict.fromkeys(found))


def _people_with(schema: Schema, table: str, column: str) -> list[str]:
    """For a column such as `buyer_id`: the tables of people that have its ids."""
    if not words.PEOPLES_PARTS.intersection(words.stem(column)[-1:]):
        return []
    fits = (other for other in _fitting(schema, table, column, _ALL_MATCHED) if other != table)
    return [other for other in fits if words.PEOPLE.intersection(words.table_words(other))]


def _coverage(schema: Schema, table: str, column: str, target: str) -> float:
    """How many distinct values a column has, for each row of a table."""
    return len(schema.coded(table, column).dictionary) / max(len(schema.tables[target]), 1)


def _looks_like_codes(schema: Schema, table: str, column: str) -> bool:
    """Ids such as C-1042, which match by no chance, as small numbers would."""
    source = schema.tables[table]
    if not is_text(source.column(column).type):
        return False
    first = source.column(column)[:200].drop_null()
    coded = mask(pc.match_substring_regex(first, r"^\s*(\pL[\w-]*\d|\d[\w-]*\pL)[\w-]*\s*$"))
    return bool(coded.any()) and coded.mean() > 0.5


def _without_table(schema: Schema, table: str, column: str, fits: list[str]) -> None:
    place, stem = f"{table}.{column}", "_".join(words.stem(column))
    elsewhere = any(
        words.is_id(name) and words.stem(name) == words.stem(column)
        for other, own in schema.columns.items()
        for name in own
        if (other, name) != (table, column)
    )
    is_link = sum(map(words.is_id, schema.columns[table])) == 2 and not schema.id_of(table)
    distinct = len(without_missing(schema.coded(table, column).dictionary).drop_null())
    is_shared = (
        elsewhere or is_link or _names_a_part(column) or not _is_unique(schema, table, column)
    )
    if not (stem and distinct and is_shared):
        schema.roles[table][column] = IGNORED  # it ties no two rows together
        return
    for other, target in schema.references(table).items():  # as user_id, and then friend_id
        is_alike = _names_a_part(column) or words.mentions(column, target)
        if is_alike and (target in fits or target not in schema.tables):
            schema.refer(table, column, target)
            schema.findings.notes.append(
                f"{place} is read as ids of the same kind as {other}. If not, use --key."
            )
            return
    schema.refer(table, column, _free_name(schema, stem))
    if fits := [t for t in fits if _coverage(schema, table, column, t) >= _FEW_OF_ITS_IDS]:
        schema.findings.notes.append(
            f"{place} names no table, so its ids are a kind of their own. They could also be "
            f"those of {' or '.join(fits[:4])}: if so, use --key {place}=TABLE."
        )


def _free_name(schema: Schema, name: str) -> str:
    return f"{name} ids" if name in schema.tables else name


def _tell_of_rival(schema: Schema, table: str, column: str, targets: list[str]) -> None:
    schema.findings.warnings.append(
        f"{table}.{column} is read as a key to {targets[0]}, but fits {targets[1]} too. Settle it "
        f"with --key {table}.{column}=TABLE."
    )


def _warn_of_composite_keys(schema: Schema) -> None:
    """Two columns that are one table's only id, and that another table repeats."""
    for table, source in schema.tables.items():
        pair = source.names[:2]
        if schema.id_of(table) or len(pair) < 2 or set(pair) <= schema.references(table).keys():
            continue
        if any(words.has_any(name, words.TIME) for name in pair):
            continue
        users = [t for t, own in schema.columns.items() if t != table and set(pair) <= set(own)]
        if users and all(_could_be_id(schema, table, name) for name in pair):
            first, second = (schema.coded(table, name).indices.fill_null(-1) for name in pair)
            both = first.to_numpy().astype(np.int64) << 32 | (second.to_numpy() + 1)
            if len(np.unique(both)) == len(source) > 1:
                place = f"{users[0]} may refer to {table}, but is not joined to it"
                schema.findings.warnings.append(str(composite_key(place, ", ".join(pair))))
