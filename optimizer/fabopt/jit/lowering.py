"""From numba's typed statements to LLVM's, in fewer instructions than numba itself would write."""

import operator
from collections import Counter
from typing import Any

from llvmlite.ir import Value
from numba.core import cgutils, errors, ir, lowering, types, typing
from numba.np import arrayobj

from fabopt.jit.calls import Callee, address_of, descriptor, load_fixed
from fabopt.jit.division import divided
from fabopt.jit.primitives import primitive_of
from fabopt.jit.records import Routine


class Lowering(lowering.Lower):
    """Calls kernels by their symbols, and reads arguments where the caller holds them."""

    def init(self) -> None:
        super().init()
        self.callees: list[Routine] = []
        self._borrowed = _borrowed(self.func_ir, self.fndesc.typemap)

    def extract_function_arguments(self) -> None:
        super().extract_function_arguments()
        # With these promises LLVM may read an array's address and shape once, before a loop.
        for value in self.fnargs:
            if address := address_of(value):
                address.add_attribute("noalias")
                address.attributes.dereferenceable = self.context.get_abi_sizeof(value.type)

    def lower_block(self, block: ir.Block) -> None:
        try:
            for statement in block.body:
                self.loc = statement.loc
                assigned = statement.target.name if isinstance(statement, ir.Assign) else None
                if assigned not in self._borrowed:
                    self.lower_inst(statement)
        except Exception as error:
            raise errors.LoweringError(str(error), self.loc) from error

    def loadvar(self, name: str) -> Value:
        if name not in self._borrowed:
            return super().loadvar(name)
        argument, *fields = self._borrowed[name]
        if not fields:
            return self.fnargs[argument]
        whole = address_of(self.fnargs[argument])
        return load_fixed(self.builder, cgutils.gep_inbounds(self.builder, whole, 0, *fields))

    def delvar(self, name: str) -> None:
        if name not in self._borrowed:
            super().delvar(name)

    def lower_binop(self, resty: types.Type, expr: ir.Expr, op: object) -> Value:
        is_integral = self.fndesc.calltypes[expr].return_type == types.int64
        if not (is_integral and op in (operator.floordiv, operator.mod)):
            return super().lower_binop(resty, expr, op)
        top, bottom = (self._cast_var(side, types.int64) for side in (expr.lhs, expr.rhs))
        value = divided(self.builder, top, bottom, op is operator.mod)
        return self.context.cast(self.builder, value, types.int64, resty)

    def lower_getitem(
        self, resty: types.Type, expr: ir.Expr, value: ir.Var, index: ir.Var, signature: Any
    ) -> Value:
        pointer = self._item_pointer(value, index)
        if pointer is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        kind = self.typeof(value.name)
        item = arrayobj.load_item(self.context, self.builder, kind, pointer)
        return self.context.cast(self.builder, item, kind.dtype, resty)

    def lower_setitem(
        self, target_var: ir.Var, index_var: ir.Var, value_var: ir.Var, signature: Any
    ) -> None:
        pointer = self._item_pointer(target_var, index_var)
        if pointer is None:
            super().lower_setitem(target_var, index_var, value_var, signature)
        else:
            kind = self.typeof(target_var.name)
            item = self._cast_var(value_var, kind.dtype)
            arrayobj.store_item(self.context, self.builder, kind, item, pointer)

    def _item_pointer(self, array: ir.Var, index: ir.Var) -> Value | None:
        """None unless the index picks a single item of an array."""
        kind, index_kind = self.typeof(array.name), self.typeof(index.name)
        is_tuple = isinstance(index_kind, types.BaseTuple)
        parts = list(index_kind) if is_tuple else [index_kind]
        if not (
            type(kind) is types.Array
            and len(parts) == kind.ndim
            and all(isinstance(part, types.Integer) for part in parts)
        ):
            return None
        context, builder, given = self.context, self.builder, self.loadvar(index.name)
        values = cgutils.unpack_tuple(builder, given) if is_tuple else [given]
        indices = [
            context.cast(builder, *pair, types.intp) for pair in zip(values, parts, strict=True)
        ]
        model, whole = context.data_model_manager[kind], self.loadvar(array.name)
        shape, strides = (
            cgutils.unpack_tuple(builder, model.get(builder, whole, name))
            for name in ("shape", "strides")
        )
        data = model.get(builder, whole, "data")
        return cgutils.get_item_pointer2(
            context, builder, data, shape, strides, kind.layout, indices, wraparound=True
        )

    def _lower_call_normal(self, fnty: types.Type, expr: ir.Expr, signature: Any) -> Value:
        primitive = None if expr.kws else primitive_of(fnty, signature.args)
        if primitive is None and not isinstance(fnty, Callee):
            return super()._lower_call_normal(fnty, expr, signature)
        values = self.fold_call_args(fnty, signature, expr.args, expr.vararg, expr.kws)
        if primitive:
            return primitive.emit(self.context, self.builder, values)
        routine = fnty.routine_for(signature.args)
        self.callees.append(routine)
        called = descriptor(routine.symbol, routine.arguments, routine.result)
        passed = typing.signature(routine.result, *called.argtypes)
        return self.context.call_internal(self.builder, called, passed, values)


def _borrowed(body: ir.FunctionIR, kinds: dict[str, types.Type]) -> dict[str, tuple[int, ...]]:
    """The variables that only name an argument or a field of one, with the indices that lead to it.

    The caller keeps those alive, so they need no storage and no count of their references.
    """
    paths: dict[str, tuple[int, ...]] = {}
    assignments = [one for block in body.blocks.values() for one in block.find_insts(ir.Assign)]
    counts = Counter(assignment.target.name for assignment in assignments)
    for assignment in assignments:
        name, value = assignment.target.name, assignment.value
        if counts[name] > 1:
            continue
        if isinstance(value, ir.Arg):
            paths[name] = (value.index,)
        elif isinstance(value, ir.Var) and value.name in paths:
            paths[name] = paths[value.name]
        elif isinstance(value, ir.Expr) and value.op == "getattr" and value.value.name in paths:
            whole = kinds[value.value.name]
            if isinstance(whole, types.BaseNamedTuple):
                paths[name] = (*paths[value.value.name], whole.fields.index(value.attr))
    return paths
