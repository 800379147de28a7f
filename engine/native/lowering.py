"""Has Numba compile the kernel's functions into one object file."""

from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.errors import NumbaError
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target

from engine.kernel import jit
from engine.kernel.codes import Status
from engine.kernel.entry import enter
from engine.kernel.state import State
from engine.native.cache import SYMBOL, target_machine
from engine.native.primitives import declare
from engine.native.state_access import POINTER, STATE, WORD, options


class _Pipeline(CompilerBase):  # type: ignore[misc]
    """Only the passes that the kernel's plain Python needs. The others would add a fifth to the time."""

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,  # Among them, that which makes an assertion's message a constant.
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Optimises once, when it has every function. Numba's own would do so three times."""

    code = b""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            # So that what has been inlined everywhere is dropped, and calls need follow no convention.
            function.linkage = "external" if function.name == SYMBOL else "internal"
            if "engine" in function.name and b"alwaysinline" not in b" ".join(function.attributes):
                function.add_function_attribute("noinline")
        tuning = binding.create_pipeline_tuning_options(speed_level=1 if options.checked else 3)
        tuning.loop_unrolling = False
        builder = binding.create_pass_builder(target_machine(), tuning)
        builder.getModulePassManager().run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        self.code = target_machine().emit_object(self._final_module)


@cache
def _library(checked: bool) -> _Library:
    return _Library(cpu_target.target_context.codegen(), "kernel")


@cache
def _compiled(function: Any, arguments: tuple[Any, ...], checked: bool) -> Any:
    flags = Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", jit.FUNCTIONS[function] and not checked
    contexts = cpu_target.typing_context, cpu_target.target_context
    try:
        return compile_extra(*contexts, function, arguments, None, flags, {}, _library(checked), _Pipeline)
    except NumbaError as error:
        # Numba would try each caller again, and bury the cause under all of their messages.
        raise RuntimeError(f"cannot compile {function.__module__}.{function.__name__}: {error}") from None


def _register(function: Any) -> None:
    def variant(arguments: Any) -> Any:
        return _compiled(function, tuple(map(types.unliteral, arguments)), options.checked)

    def emit(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
        return context.call_internal(builder, variant(called.args).fndesc, called, arguments)

    declare(function, lambda arguments: variant(arguments).signature)
    lower_builtin(function, types.VarArg(types.Any))(emit)


for _function in jit.FUNCTIONS:
    _register(_function)


@global_compiler_lock  # type: ignore[untyped-decorator]
def object_code(checked: bool) -> bytes:
    """Machine code that needs only the C library, with one function: `SYMBOL(state, call, error)`.

    It gives a Status. With FAILED, `*error` points to Numba's record of the exception.
    """
    options.checked = checked
    context, library = cpu_target.target_context, _library(checked)
    compiled = _compiled(enter, (STATE, types.int64), checked)
    module = library.create_ir_module(SYMBOL)
    entry = ir.Function(module, ir.FunctionType(WORD, [POINTER, WORD, POINTER.as_pointer()]), SYMBOL)
    builder, (address, call, error) = ir.IRBuilder(entry.append_basic_block()), entry.args
    features = builder.gep(address, [WORD(vars(State.__base__)["features"].offset)])
    state = cgutils.make_anonymous_struct(
        builder, [address, builder.load(builder.bitcast(features, WORD.as_pointer()))]
    )
    status, result = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, (state, call))
    builder.store(builder.bitcast(status.excinfoptr, POINTER), error)
    builder.ret(builder.select(status.is_error, WORD(Status.FAILED), result))
    library.add_ir_module(module)
    library.finalize()
    return library.code
