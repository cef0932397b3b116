"""CEON-LSTM's recurrent layer (Veyseh et al., 2020, equations 1 to 3)."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Query = Literal["state-query", "word-query"] | None


class ContextLstm(nn.Module):
    """An ON-LSTM, or a plain LSTM, two of whose gates may attend over the whole sentence.

    With k_i = W_x x_i + b_x, the sentence's context at word t is x'_t = Σ_i softmax_i(q_t · k_i) k_i, and the query
    q_t is a linear map of h_(t-1) or of x_t. In an ON-LSTM x'_t replaces x_t in the two master gates. A plain LSTM has
    none, so there x'_t is added to the forget and input gates.

    Gates lie in the order master forget, master input, forget, input, output, candidate. All that does not depend on
    h_(t-1) is computed before the loop, for real words only, and a sentence leaves the loop at its last word.
    """

    def __init__(self, input_size: int, size: int, *, ordered: bool, query: Query) -> None:
        super().__init__()
        self.size, self.ordered, self.query_from = size, ordered, query
        self.from_state = nn.Linear(size, (6 if ordered else 4) * size)
        self.from_input = nn.Linear(input_size, (6 if ordered and not query else 4) * size, bias=False)
        if query:
            self.key = nn.Linear(input_size, size)
            self.query = nn.Linear(size if query == "state-query" else input_size, size)
            self.from_context = nn.Linear(size, 2 * size, bias=False)

    def forward(self, inputs: Tensor, lengths: Sequence[int]) -> tuple[Tensor, Tensor]:
        """[sentences, words, input size] to states [sentences, words, size] and importance [sentences, words].

        A word's importance is 1 less the sum of its master forget gate, and 0 in a plain LSTM.
        """
        count, longest = inputs.shape[:2]
        descending, order = torch.tensor(lengths).sort(descending=True, stable=True)
        is_real = torch.arange(longest)[:, None] < descending
        steps = is_real.sum(dim=1).tolist()
        # The real words, step by step, and within a step from the longest sentence down.
        time, rank = is_real.nonzero().to(inputs.device).unbind(dim=1)
        cells = order.to(inputs.device)[rank] * longest + time
        words = inputs.flatten(0, 1).index_select(0, cells)

        def spread(packed: Tensor, places: Tensor) -> Tensor:
            table = packed.new_zeros(count * longest, *packed.shape[1:])
            return table.index_copy(0, places, packed).unflatten(0, (count, longest))

        gates = self.from_input(words).float()
        gates = F.pad(gates, (self.from_state.out_features - gates.shape[1], 0)) + self.from_state.bias
        keys = padding = None
        if self.query_from:
            sorted_cells = rank * longest + time
            keys = spread(self.key(words).float(), sorted_cells)
            padding = torch.zeros(count, 1, longest).masked_fill(~is_real.T[:, None], -torch.inf).to(inputs.device)
        if self.query_from == "word-query":
            assert keys is not None
            queries = spread(self.query(words).float(), sorted_cells)
            context = F.scaled_dot_product_attention(queries, keys, keys, padding, scale=1.0)
            steering = self.from_context(context.flatten(0, 1).index_select(0, sorted_cells)).float()
            gates = gates + F.pad(steering, (0, gates.shape[1] - steering.shape[1]))
            keys = None
        # Rounding errors would build up from word to word.
        with torch.autocast(inputs.device.type, enabled=False):
            states, importance = self._recur(gates, steps, keys, padding)
        return spread(states, cells), spread(importance, cells)

    def _recur(
        self, gates: Tensor, steps: list[int], keys: Tensor | None, padding: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        size, weight = self.size, self.from_state.weight
        if keys is not None:
            # The query rides along in the one matrix product that each step needs.
            weight = torch.cat([weight, self.query.weight])
            gates = torch.cat([gates, self.query.bias.expand(len(gates), -1)], dim=1)
        weight = weight.T
        widths = [2 * size, self.from_state.out_features - 2 * size, 0 if keys is None else size]
        state = memory = gates.new_zeros(steps[0], size)
        states, master_forgets = [], []
        for given in gates.split(steps):
            if len(given) < len(state):
                state, memory = state[: len(given)], memory[: len(given)]
            steered, rest, query = torch.addmm(given, state, weight).split(widths, dim=1)
            if keys is not None and padding is not None:
                if len(given) < len(keys):
                    keys, padding = keys[: len(given)], padding[: len(given)]
                context = torch.baddbmm(padding, query[:, None], keys.mT).softmax(dim=2) @ keys
                steered = torch.addmm(steered, context.squeeze(1), self.from_context.weight.T)
            squashed, candidate = rest.split([widths[1] - size, size], dim=1)
            if self.ordered:
                forget, keep, output = squashed.sigmoid().chunk(3, dim=1)
                master_forget, closed = steered.unflatten(1, (2, size)).softmax(dim=2).cumsum(dim=2).unbind(dim=1)
                master_input = 1 - closed
                overlap = master_forget * master_input
                forget = torch.addcmul(master_forget - overlap, forget, overlap)
                keep = torch.addcmul(master_input - overlap, keep, overlap)
                master_forgets.append(master_forget)
            else:
                (forget, keep), output = steered.sigmoid().chunk(2, dim=1), squashed.sigmoid()
            memory = torch.addcmul(forget * memory, keep, candidate.tanh())
            state = output * memory.tanh()
            states.append(state)
        importance = 1 - torch.cat(master_forgets).sum(dim=1) if self.ordered else gates.new_zeros(len(gates))
        return torch.cat(states), importance
