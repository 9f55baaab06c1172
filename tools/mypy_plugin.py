"""A mypy plugin that gives each op the signature that its callers in the source see.

An op is written on data, but `@op` makes it take tensors, which Python's types cannot express. So
this keeps the op's parameters and the types of its settings, and widens only its operands. The
type of the result depends on the operands, and is stated only in the generated stubs, which is
what users see: they need no plugin.
"""

from collections.abc import Callable

from mypy.plugin import MethodContext, Plugin
from mypy.types import AnyType, CallableType, Instance, Type, TypeAliasType, TypeOfAny, UnionType


def _is_operand(annotation: Type) -> bool:
    """Return whether an annotation, which may be optional, is one of those that mark operands."""
    if isinstance(annotation, UnionType):
        return _is_operand(annotation.items[0])
    if isinstance(annotation, Instance):  # mypy has resolved an alias of one class, as `Sparse`
        return annotation.type.has_base("sparsekit.storage.sparse.SparseBase")
    alias = annotation.alias if isinstance(annotation, TypeAliasType) else None
    return alias is not None and alias.fullname.startswith("sparsekit.dispatch.operands.")


def _signature_for_callers(context: MethodContext) -> Type:
    function = context.arg_types[0][0]
    if not isinstance(function, CallableType):
        return context.default_return_type
    widest = context.api.named_generic_type("builtins.object", [])
    arguments = [widest if _is_operand(one) else one for one in function.arg_types]
    return function.copy_modified(arg_types=arguments, ret_type=AnyType(TypeOfAny.special_form))


class OpPlugin(Plugin):
    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        is_op = fullname == "sparsekit.dispatch.op.OpDecorator.__call__"
        return _signature_for_callers if is_op else None


def plugin(version: str) -> type[Plugin]:
    return OpPlugin
