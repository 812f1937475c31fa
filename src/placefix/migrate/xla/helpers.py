"""The functions that a port writes where torch_xla's own would change what a program does."""

_MOVE_IN_PLACE = '''\
def move_in_place(module, device, lock=threading.Lock()):
    """On XLA, a plain `.to` makes new parameters: untied, and unknown to optimizers."""
    with lock:  # the switch is global, and replicas can be threads
        before = torch.__future__.get_swap_module_params_on_conversion()
        torch.__future__.set_swap_module_params_on_conversion(True)
        try:
            return module.to(device)
        finally:
            torch.__future__.set_swap_module_params_on_conversion(before)
'''
_ON_CPU = '''\
def on_cpu(state):
    """A copy that opens without torch_xla. `xm.save` would change tuples and refuse enums."""
    tensors = {{}}

    class Finder(pickle.Pickler):
        def persistent_id(self, part):
            return id(tensors.setdefault(id(part), part)) if torch.is_tensor(part) else None

    Finder(io.BytesIO()).dump(state)
    fetched = xm._maybe_convert_to_cpu([tensor.detach() for tensor in tensors.values()])
    for (key, old), new in zip(tensors.items(), fetched):
        is_parameter = isinstance(old, torch.nn.Parameter)
        tensors[key] = torch.nn.Parameter(new, old.requires_grad) if is_parameter else new
    return copy.deepcopy(state, memo=tensors)
'''
_UNFUSED = '''\
def unfused(state):
    """An optimizer state from a GPU would bring back `fused=True`, which raises on XLA."""
    return dict(state, param_groups=[dict(group, fused=None) for group in state["param_groups"]])
'''
_CHECKPOINTED = '''\
def checkpointed(function, *args, **kwargs):
    """Like `use_reentrant=False`, which the checkpointing of torch_xla lacks."""
    inputs, input_layout = pytree.tree_flatten((args, kwargs))
    output_layout = None

    def run(_, *inputs):
        nonlocal output_layout
        args, kwargs = pytree.tree_unflatten(inputs, input_layout)
        outputs, output_layout = pytree.tree_flatten(function(*args, **kwargs))
        return tuple(outputs)

    # Unless some input requires grad, the parameters of the function get no gradients.
    dummy = torch.ones((), device=torch_xla.device(), requires_grad=True)
    outputs = xla_checkpoint.checkpoint(run, dummy, *inputs)
    return pytree.tree_unflatten(outputs, output_layout)
'''
_NO_SCALER = '''\
class NoScaler:
    """In place of timm's loss scaler: bfloat16 needs no scaling."""

    state_dict_key = "amp_scaler"

    def __call__(
        self, loss, optimizer, clip_grad=None, clip_mode="norm", parameters=None,
        create_graph=False, need_update=True,
    ):
        loss.backward(create_graph=create_graph)
        if need_update:
            xm.reduce_gradients(optimizer)
            if clip_grad is not None:
                timm_utils.dispatch_clip_grad(parameters, clip_grad, mode=clip_mode)
            optimizer.step()

    def state_dict(self):
        return {{}}

    def load_state_dict(self, state):
        pass
'''

HELPERS = {
    "NoScaler": _NO_SCALER,
    "checkpointed": _CHECKPOINTED,
    "move_in_place": _MOVE_IN_PLACE,
    "on_cpu": _ON_CPU,
    "unfused": _UNFUSED,
}
