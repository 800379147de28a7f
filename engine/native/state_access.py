"""Teaches Numba to read and write the kernel's state.

The state is one pointer and its feature bits, so a call passes two words and counts no references. Each field is marked
as distinct from every other, which lets values stay in registers across stores.
"""

import ctypes
import operator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global, signature
from numba.extending import models, register_model

from engine.kernel.state import State
from engine.kernel.state.fields import Table, fields_of

POINTER, WORD = ir.IntType(8).as_pointer(), ir.IntType(64)


@dataclass
class Options:
    """Of the build that is being compiled. Numba's lock lets there be only one at a time."""

    checked: bool = False


options = Options()


class RowType(types.Type):  # type: ignore[misc]
    def __init__(self, row: Any) -> None:
        self.row = row
        super().__init__(row.__name__)


class TableType(types.Type):  # type: ignore[misc]
    """A pointer to a table's address and length. Tables of one kind of row share a type, and so their functions."""

    def __init__(self, table: Any, name: str) -> None:
        self.item = table.item
        self.label = table.item.__name__ if _is_row(table.item) else name
        super().__init__(f"Table({self.label})")


class StateType(types.Type):  # type: ignore[misc]
    row = State


STATE = StateType("State")
register_model(TableType)(models.OpaqueModel)
register_model(RowType)(models.OpaqueModel)


@register_model(StateType)
class _StateModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: StateType) -> None:
        super().__init__(manager, kind, [("address", types.voidptr), ("features", types.int64)])


def _is_row(kind: Any) -> bool:
    return issubclass(kind, ctypes.Structure)


def _is_float(kind: Any) -> bool:
    return kind in (ctypes.c_double, ctypes.c_float)


def _numba_type(kind: Any, name: str = "") -> Any:
    if _is_row(kind):
        return TableType(kind, name) if issubclass(kind, Table) else RowType(kind)
    return types.float64 if _is_float(kind) else types.boolean if kind is ctypes.c_bool else types.int64


def _stored_type(kind: Any) -> Any:
    floats = {ctypes.c_double: ir.DoubleType(), ctypes.c_float: ir.FloatType()}
    return floats.get(kind) or ir.IntType(8 * ctypes.sizeof(kind))


def _marked(builder: Any, access: Any, label: str) -> Any:
    """Tell LLVM's type-based alias analysis that this access touches `label` and nothing else."""
    module = builder.module
    kind = module.add_metadata([label, module.add_metadata(["queuelab"]), WORD(0)])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, WORD(0)]))
    return access


def _read(builder: Any, address: Any, kind: Any, label: str) -> Any:
    if _is_row(kind):
        return address
    value = _marked(builder, builder.load(builder.bitcast(address, _stored_type(kind).as_pointer())), label)
    if kind is ctypes.c_bool:
        return builder.icmp_unsigned("!=", value, value.type(0))
    return builder.fpext(value, ir.DoubleType()) if _is_float(kind) else builder.sext(value, WORD)


def _write(context: Any, builder: Any, address: Any, kind: Any, label: str, value: Any) -> None:
    stored = _stored_type(kind)
    if _is_float(kind):
        narrow = builder.fptrunc(value, stored)
    elif kind is ctypes.c_bool:
        narrow = builder.zext(value, stored)
    else:
        narrow = builder.trunc(value, stored)
        if options.checked and stored != WORD:
            overflows = builder.icmp_signed("!=", builder.sext(narrow, WORD), value)
            _raise_if(context, builder, overflows, OverflowError, f"a value does not fit {label}")
    _marked(builder, builder.store(narrow, builder.bitcast(address, stored.as_pointer())), label)


def _raise_if(context: Any, builder: Any, condition: Any, error: type[Exception], message: str) -> None:
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, error, (f"{message}, in {context.fndesc.qualname}",))


def _field(builder: Any, owner: Any, value: Any, name: str) -> tuple[Any, Any, str]:
    """Its address, C type and label."""
    base = builder.extract_value(value, 0) if owner is STATE else value
    address = builder.gep(base, [WORD(getattr(owner.row, name).offset)], inbounds=True)
    return address, fields_of(owner.row)[name], f"{owner.row.__name__}.{name}"


def _length(builder: Any, table: Any) -> Any:
    return _read(builder, builder.gep(table, [WORD(8)]), ctypes.c_int64, "Table")


def row_address(builder: Any, kind: TableType, table: Any, index: Any) -> Any:
    rows = _marked(builder, builder.load(builder.bitcast(table, POINTER.as_pointer())), "Table")
    rows.set_metadata("invariant.load", builder.module.add_metadata([]))  # Only Python moves a table.
    return builder.gep(rows, [builder.mul(index, WORD(ctypes.sizeof(kind.item)))])


def _item(context: Any, builder: Any, kind: TableType, table: Any, index: Any) -> tuple[Any, Any, str]:
    if options.checked:
        is_outside = builder.icmp_unsigned(">=", index, _length(builder, table))
        _raise_if(context, builder, is_outside, IndexError, f"a row is outside its table of {kind.label}")
    return row_address(builder, kind, table, index), kind.item, kind.label


def _get_field(context: Any, builder: Any, owner: Any, value: Any, name: str) -> Any:
    return _read(builder, *_field(builder, owner, value, name))


def _set_field(context: Any, builder: Any, called: Any, arguments: Any, name: str) -> None:
    address, kind, label = _field(builder, called.args[0], arguments[0], name)
    _write(
        context, builder, address, kind, label, context.cast(builder, arguments[1], called.args[1], _numba_type(kind))
    )


def _get_item(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    return _read(builder, *_item(context, builder, called.args[0], *arguments))


def _set_item(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    _write(context, builder, *_item(context, builder, called.args[0], *arguments[:2]), arguments[2])
    return context.get_dummy_value()


class _Fields(AttributeTemplate):  # type: ignore[misc]
    def generic_resolve(self, owner: Any, name: str) -> Any:
        return _numba_type(fields_of(owner.row)[name], name)


@infer_getattr
class _TableLength(AttributeTemplate):  # type: ignore[misc]
    key = TableType

    def resolve_length(self, table: TableType) -> Any:
        return types.int64


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        table = arguments[0]
        return signature(_numba_type(table.item), table, types.int64) if isinstance(table, TableType) else None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        table = arguments[0]
        is_ours = isinstance(table, TableType)
        return signature(types.none, table, types.int64, _numba_type(table.item)) if is_ours else None


for _owner in (StateType, RowType):
    infer_getattr(type("Fields", (_Fields,), {"key": _owner}))
    lower_getattr_generic(_owner)(_get_field)
lower_getattr_generic(TableType)(lambda context, builder, kind, table, name: _length(builder, table))
lower_setattr_generic(RowType)(_set_field)
lower_builtin(operator.getitem, TableType, types.Integer)(_get_item)
lower_builtin(operator.setitem, TableType, types.Integer, types.Any)(_set_item)
