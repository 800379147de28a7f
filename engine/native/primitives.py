"""The instructions that the primitives of `engine.kernel.jit` compile to."""

import ctypes
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import typeof_impl

from engine.kernel import jit
from engine.kernel.codes import Codes
from engine.kernel.jit import CACHE_LINE_BYTES
from engine.native.state_access import POINTER, STATE, WORD, TableType, options, row_address


def declare(function: Any, signature_for: Any) -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature_for(arguments)

    infer_global(function)(Typing)


def _primitive(function: Any, called: Any, emit: Any) -> None:
    """Compile calls of `function` to the instructions that `emit(builder, *arguments)` builds."""
    declare(function, lambda arguments: called)
    lower_builtin(function, *called.args)(lambda context, builder, _, arguments: emit(builder, *arguments))


def _either(builder: Any, condition: Any, chosen: Any, other: Any) -> Any:
    selected = builder.select(condition, chosen, other)
    selected.set_metadata("unpredictable", builder.module.add_metadata([]))
    return selected


def _rarely(builder: Any, condition: Any) -> Any:
    expect = builder.module.declare_intrinsic(
        "llvm.expect", [condition.type], ir.FunctionType(condition.type, [condition.type] * 2)
    )
    return builder.call(expect, [condition, cgutils.false_bit])


def _preload(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [POINTER, word, word, word])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address = row_address(builder, called.args[0], *arguments)
    size = ctypes.sizeof(called.args[0].item)
    for offset in range(0, size, CACHE_LINE_BYTES):
        line = builder.gep(address, [WORD(offset)])
        builder.call(hint, [line, word(1), word(3), word(1)])  # For writing, into every cache, as data.
    return context.get_dummy_value()


def _copy_memory(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    target, source = (builder.inttoptr(address, POINTER) for address in arguments[:2])
    cgutils.raw_memcpy(builder, target, source, arguments[2], 1)
    return context.get_dummy_value()


def _among(builder: Any, state: Any, features: Any) -> Any:
    return builder.and_(builder.extract_value(state, 1), features)


_INT, _BOOL = types.int64, types.boolean
_primitive(jit.uses, _BOOL(STATE, _INT), lambda b, *given: b.icmp_unsigned("!=", _among(b, *given), WORD(0)))
_primitive(jit.using_only, STATE(STATE, _INT), lambda b, state, bits: b.insert_value(state, _among(b, state, bits), 1))
_primitive(jit.is_checked, _BOOL(), lambda builder: ir.IntType(1)(options.checked))
_primitive(jit.wrapped, _INT(_INT), lambda builder, value: value)
_primitive(jit.lowest_bit, _INT(_INT), lambda builder, word: builder.cttz(word, cgutils.true_bit))
_primitive(jit.count_bits, _INT(_INT), lambda builder, word: builder.ctpop(word))
_primitive(jit.float_bits, _INT(types.float64), lambda builder, value: builder.bitcast(value, WORD))
_primitive(jit.float_of_bits, types.float64(_INT), lambda builder, bits: builder.bitcast(bits, ir.DoubleType()))
_primitive(jit.rarely, _BOOL(_BOOL), _rarely)
_primitive(jit.either, _INT(_BOOL, _INT, _INT), _either)
declare(jit.preload, lambda arguments: signature(types.none, arguments[0], _INT))
lower_builtin(jit.preload, TableType, _INT)(_preload)
declare(jit.copy_memory, lambda arguments: signature(types.none, _INT, _INT, _INT))
lower_builtin(jit.copy_memory, _INT, _INT, _INT)(_copy_memory)
typeof_impl.register(Codes)(lambda codes, context: types.Module(codes))
