"""Numba's compiler pipeline, without the passes that kernels do not need.

Numba optimises every function three times, and makes machine code of each, even of one that is only
ever inlined. Most of that serves to prune reference counts, of which kernels have none. Here a
kernel is optimised once, after the functions that it calls have been linked into it.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

from llvmlite import binding as llvm
from numba import types
from numba.core import (
    codegen,
    compiler,
    compiler_machinery,
    ir,
    lowering,
    typed_passes,
    untyped_passes,
)

from sparsekit_kernels.runtime.compile.ir import (
    Builder,
    Context,
    Definition,
    Type,
    Value,
    intrinsic,
)
from sparsekit_kernels.runtime.compile.launcher import task_module

# These serve array expressions, comprehensions, object mode and reports.
_NEEDLESS = {"nopython_rewrites", "inline_closure_likes", "with_lifting", "annotate_types"}


class _KernelCode(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A code library that is optimised once as a whole, instead of function by function."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class _InlinedCode(_KernelCode):
    """A code library that stays LLVM IR, to be linked into kernels. It has no address."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Self:
        return self

    def set_env(self, name: str, environment: object) -> None:
        pass


class _Lower(lowering.Lower):  # type: ignore[misc]
    """Lowers a function with a task in place of its Python wrapper, if it is to be launched."""

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        scratch = getattr(self.func_ir.func_id.func, "scratch_arrays", None)
        if scratch is None:
            super().create_cpython_wrapper(release_gil)
        else:
            self.library.add_ir_module(task_module(self.context, self.fndesc, scratch))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "sparsekit_lowering"
    lowering_class = _Lower


def _extreme(name: str, beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Return an intrinsic for ``min`` or ``max``, which Numba would compile for each type pair."""

    def define(typing: Context, a: Type, b: Type) -> Definition:
        common = typing.unify_types(types.unliteral(a), types.unliteral(b))

        def generate(context: Context, builder: Builder, _: object, args: Sequence[Value]) -> Value:
            compare = context.get_function(beats, types.boolean(common, common))
            return builder.select(compare(builder, args[::-1]), args[1], args[0])

        return common(common, common), generate

    define.__name__ = name
    return intrinsic(define)


_BUILTINS = {"min": _extreme("min", operator.lt), "max": _extreme("max", operator.gt)}


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _OwnBuiltins(compiler_machinery.FunctionPass):  # type: ignore[misc]
    """A pass that replaces ``min`` and ``max`` by our intrinsics."""

    _name = "sparsekit_builtins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: compiler.StateDict) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                found = assignment.value
                if isinstance(found, ir.Global) and (found.value is min or found.value is max):
                    found.value = _BUILTINS[found.value.__name__]
        return True


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """The pipeline for kernels. One with the attribute ``scratch_arrays`` becomes a task."""

    _code = _KernelCode

    def compile_extra(self, function: Callable[..., object]) -> compiler.CompileResult:
        self.state.library = self._code(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step.name() not in _NEEDLESS
        ]
        pipeline.add_pass_after(_OwnBuiltins, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


class InlinedCompiler(KernelCompiler):
    """The pipeline for functions that are only ever inlined into kernels."""

    _code = _InlinedCode
