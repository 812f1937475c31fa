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
_PADDED = '''\
class Padded:
    """In place of a `PackedSequence`, on which recurrent layers raise on XLA."""

    def __init__(self, input, lengths, batch_first=False, enforce_sorted=True):
        self.lengths = torch.as_tensor(lengths).long()
        self.steps = (input.transpose(0, 1) if batch_first else input)[: int(self.lengths.max())]
        is_live = torch.arange(len(self.steps))[:, None] < self.lengths
        self.is_live = is_live[..., None].to(input.device)

    def unpack(self, batch_first=False, padding_value=0.0, total_length=None):
        steps = self.steps.masked_fill(~self.is_live, padding_value)
        extra = (total_length or len(steps)) - len(steps)
        steps = torch.nn.functional.pad(steps, (0, 0, 0, 0, 0, extra), value=padding_value)
        return steps.transpose(0, 1) if batch_first else steps, self.lengths

    @staticmethod
    def run(layer):
        return lambda padded, hx=None: padded.through(layer, hx)

    def through(self, layer, hx):
        """Each sequence keeps its state over its padding."""
        cell, is_lstm = getattr(torch, layer.mode.lower() + "_cell"), layer.mode == "LSTM"
        sides, steps, lasts = 1 + layer.bidirectional, self.steps, []
        zeros = steps.new_zeros(layer.num_layers * sides, steps.size(1), layer.hidden_size)
        firsts = [zeros] * (1 + is_lstm) if hx is None else hx if is_lstm else [hx]
        for depth in range(layer.num_layers):
            if depth:
                steps = torch.nn.functional.dropout(steps, layer.dropout, layer.training)
            pairs, halves = list(zip(steps.unbind(), self.is_live.unbind())), []
            for side in range(sides):
                state, outputs = [first[len(lasts)] for first in firsts], []
                weights = layer.all_weights[len(lasts)]
                for step, is_live in pairs[:: 1 - 2 * side]:
                    new = cell(step, state if is_lstm else state[0], *weights)
                    new = new if is_lstm else [new]
                    state = [torch.where(is_live, *both) for both in zip(new, state)]
                    outputs.append(state[0])
                halves.append(torch.stack(outputs[:: 1 - 2 * side]))
                lasts.append(state)
            steps = torch.cat(halves, dim=2)
        hidden = tuple(torch.stack(parts) for parts in zip(*lasts))
        return type(self)(steps, self.lengths), hidden if is_lstm else hidden[0]
'''

HELPERS = {
    "NoScaler": _NO_SCALER,
    "Padded": _PADDED,
    "checkpointed": _CHECKPOINTED,
    "move_in_place": _MOVE_IN_PLACE,
    "on_cpu": _ON_CPU,
    "unfused": _UNFUSED,
}
