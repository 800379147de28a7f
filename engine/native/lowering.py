"""Teaches Numba the kernel's state, and compiles the kernel.

The state is one pointer, to a directory of the tables' addresses, so a call passes two words and counts no references.
Each field is marked as distinct from every other, which lets values stay in registers across stores. There are no
bounds checks: the tests run the same functions uncompiled, with them.
"""

import operator
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.compiler import Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global, signature
from numba.extending import models, register_model, typeof_impl

from engine.kernel import jit
from engine.kernel.entry import take_step
from engine.kernel.tables import SINGLE_ROWS, TABLES

_BYTES, _WORD = ir.IntType(8).as_pointer(), ir.IntType(64)
_PLACE = {name: place for place, name in enumerate(TABLES)}
# Tables with one layout share a type, so that a function over them is compiled once.
_FIRST_ALIKE = {name: next(other for other in TABLES if TABLES[other] is TABLES[name]) for name in TABLES}


class _Pointer(types.Type):  # type: ignore[misc]
    def __init__(self, table: str) -> None:
        self.table = _FIRST_ALIKE[table]
        self.layout = TABLES[table].dtype
        super().__init__(f"{type(self).__name__}({self.table})")


class _Table(_Pointer):
    pass


class _Row(_Pointer):
    pass


class _State(types.Type):  # type: ignore[misc]
    pass


_STATE = _State("State")
register_model(_Table)(models.OpaqueModel)
register_model(_Row)(models.OpaqueModel)


@register_model(_State)
class _StateModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _State) -> None:
        super().__init__(manager, kind, [("directory", types.voidptr), ("uses", types.int64)])


def _widened(dtype: np.dtype[Any]) -> Any:
    return types.float64 if dtype.kind == "f" else types.int64


def _marked(builder: Any, access: Any, name: str) -> Any:
    """Tell LLVM's type-based alias analysis that this access touches `name` and nothing else."""
    module = builder.module
    kind = module.add_metadata([name, module.add_metadata(["queuelab"]), _WORD(0)])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, _WORD(0)]))
    return access


def _address(builder: Any, base: Any, offset: Any, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    stored = ir.DoubleType() if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    return builder.bitcast(builder.gep(base, [offset], inbounds=True), stored.as_pointer()), stored


def _load(builder: Any, base: Any, offset: Any, dtype: np.dtype[Any], name: str) -> Any:
    value = _marked(builder, builder.load(_address(builder, base, offset, dtype)[0]), name)
    return value if dtype.kind == "f" else builder.sext(value, _WORD)


def _store(builder: Any, base: Any, offset: Any, dtype: np.dtype[Any], name: str, value: Any) -> None:
    address, stored = _address(builder, base, offset, dtype)
    _marked(builder, builder.store(value if dtype.kind == "f" else builder.trunc(value, stored), address), name)


@infer_getattr
class _StateAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _State

    def generic_resolve(self, state: _State, name: str) -> Any:
        return types.int64 if name == "uses" else (_Row if name in SINGLE_ROWS else _Table)(name)


@infer_getattr
class _RowAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _Row

    def generic_resolve(self, row: _Row, name: str) -> Any:
        return _widened(row.layout[name])


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        table = arguments[0]
        if isinstance(table, _Table):
            return signature(_Row(table.table) if table.layout.names else _widened(table.layout), table, types.int64)
        return None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        table = arguments[0]
        return signature(types.none, table, types.int64, _widened(table.layout)) if isinstance(table, _Table) else None


def _state_attribute(context: Any, builder: Any, kind: _State, state: Any, name: str) -> Any:
    if name == "uses":
        return builder.extract_value(state, 1)
    directory = builder.bitcast(builder.extract_value(state, 0), _BYTES.as_pointer())
    return _marked(builder, builder.load(builder.gep(directory, [_WORD(_PLACE[name])])), "directory")


def _field(row: _Row, name: str) -> tuple[Any, np.dtype[Any], str]:
    assert row.layout.fields is not None
    dtype, offset = row.layout.fields[name][:2]
    return _WORD(offset), dtype, f"{row.table}.{name}"


def _get_field(context: Any, builder: Any, kind: _Row, row: Any, name: str) -> Any:
    return _load(builder, row, *_field(kind, name))


def _set_field(context: Any, builder: Any, called: Any, arguments: Any, name: str) -> None:
    offset, dtype, label = _field(called.args[0], name)
    value = context.cast(builder, arguments[1], called.args[1], _widened(dtype))
    _store(builder, arguments[0], offset, dtype, label, value)


def _get_item(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    table = called.args[0]
    offset = builder.mul(arguments[1], _WORD(table.layout.itemsize))
    if table.layout.names:
        return builder.gep(arguments[0], [offset], inbounds=True)
    return _load(builder, arguments[0], offset, table.layout, table.table)


def _set_item(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    table = called.args[0]
    offset = builder.mul(arguments[1], _WORD(table.layout.itemsize))
    _store(builder, arguments[0], offset, table.layout, table.table, arguments[2])
    return context.get_dummy_value()


lower_getattr_generic(_State)(_state_attribute)
lower_getattr_generic(_Row)(_get_field)
lower_setattr_generic(_Row)(_set_field)
lower_builtin(operator.getitem, _Table, types.Integer)(_get_item)
lower_builtin(operator.setitem, _Table, types.Integer, types.Any)(_set_item)
typeof_impl.register(jit.Codes)(lambda codes, context: types.Module(codes))


def _declare(function: Any, signature_for: Any) -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature_for(arguments)

    infer_global(function)(Typing)


def _primitive(function: Any, called: Any, emit: Any) -> None:
    """Compile calls of `function` to the instructions that `emit(builder, *arguments)` builds."""
    _declare(function, lambda arguments: called)
    lower_builtin(function, *called.args)(lambda context, builder, _, arguments: emit(builder, *arguments))


def _either(builder: Any, condition: Any, chosen: Any, other: Any) -> Any:
    selected = builder.select(condition, chosen, other)
    selected.set_metadata("unpredictable", builder.module.add_metadata([]))
    return selected


def _prefetch(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [_BYTES, word, word, word])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(hint, [arguments[0], word(1), word(3), word(1)])  # For writing, into every cache, as data.
    return context.get_dummy_value()


def _using_only(builder: Any, state: Any, features: Any) -> Any:
    return builder.insert_value(state, builder.and_(builder.extract_value(state, 1), features), 1)


_primitive(jit.wrapped, types.int64(types.int64), lambda builder, value: value)
_primitive(jit.lowest_bit, types.int64(types.int64), lambda builder, word: builder.cttz(word, cgutils.true_bit))
_primitive(jit.float_bits, types.int64(types.float64), lambda builder, value: builder.bitcast(value, _WORD))
_primitive(jit.either, types.int64(types.boolean, types.int64, types.int64), _either)
_declare(jit.prefetch, lambda arguments: signature(types.none, *arguments))
lower_builtin(jit.prefetch, _Row)(_prefetch)
_primitive(jit.using_only, _STATE(_STATE, types.int64), _using_only)


@cache
def _library() -> Any:
    """With a library each, as under `njit`, functions are optimised again with every caller: thrice the time."""
    library = cpu_target.target_context.codegen().create_library("kernel")
    library.enable_object_caching()
    return library


@cache
def _compiled(function: Any, arguments: tuple[Any, ...]) -> Any:
    flags = Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", jit.FUNCTIONS[function]
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compile_extra(*contexts, function, arguments, None, flags, {}, library=_library())


def _register(function: Any) -> None:
    def emit(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
        return context.call_internal(builder, _compiled(function, called.args).fndesc, called, arguments)

    _declare(function, lambda arguments: _compiled(function, tuple(map(types.unliteral, arguments))).signature)
    lower_builtin(function, types.VarArg(types.Any))(emit)


for _function in jit.FUNCTIONS:
    _register(_function)


@global_compiler_lock  # type: ignore[untyped-decorator]
def object_code(symbol: str) -> bytes:
    """Machine code with one C function, `symbol(directory, uses, step)`, that needs only the C maths library."""
    context, library = cpu_target.target_context, _library()
    step = _compiled(take_step, (_STATE, types.int64))
    module = library.create_ir_module(symbol)
    entry = ir.Function(module, ir.FunctionType(_WORD, [_BYTES, _WORD, _WORD]), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    arguments = cgutils.make_anonymous_struct(builder, entry.args[:2]), entry.args[2]
    builder.ret(context.call_internal_no_propagate(builder, step.fndesc, step.signature, arguments)[1])
    library.add_ir_module(module)
    for function in library.get_defined_functions():
        # So that a function that has been inlined everywhere is dropped.
        function.linkage = "external" if function.name == symbol else "linkonce_odr"
    library.finalize()
    code: bytes = library.serialize_using_object_code()[2][0]
    return code
