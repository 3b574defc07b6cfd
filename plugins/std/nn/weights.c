/* Packs the weights of RNN, GRU and LSTM, and finds their parts. */
#include "weights.h"

#include "ops.h"

static nn_weights weights_of(nn_layer_kind kind, int64_t input, const oph_tensor *tensor) {
    const int64_t apart = kind == NN_GRU && input == NN_R ? tensor->shape[1] / 3 : 0;
    return (nn_weights){.depth = tensor->shape[2], .columns = {tensor->shape[1] - apart, apart}};
}

/* Where a part begins in the packed weights. */
static int64_t packed_start(const nn_weights *all, int64_t direction, int part) {
    const int64_t first = nn_packed_count(OPH_FLOAT32, all->depth, all->columns[0]);
    const int64_t second = nn_packed_count(OPH_FLOAT32, all->depth, all->columns[1]);
    return direction * (first + second) + part * first;
}

static nn_matrix stored_part(const nn_weights *all, oph_dtype dtype, int64_t direction, int part) {
    const int64_t row = direction * (all->columns[0] + all->columns[1]) + part * all->columns[0];
    return (nn_matrix){nn_at(dtype, all->data, row * all->depth), all->depth, .transposed = true};
}

static oph_code prepare(oph_call *call, nn_layer_kind kind, int64_t input,
                        const oph_tensor *value) {
    if ((input != NN_W && input != NN_R) || std_product(value->shape, 0, 3) == 0) return OPH_OK;
    nn_weights all = weights_of(kind, input, value);
    const int parts = all.columns[1] ? 2 : 1;
    if (!nn_packed_count(value->dtype, all.depth, all.columns[parts - 1])) return OPH_OK;
    STD_TRY(nn_read(call, value, &all.data));
    const int64_t count = packed_start(&all, value->shape[0], 0);
    float *packed = oph_allocate_prepared(call, (uint64_t)count * sizeof(float));
    if (!packed) return OPH_FAILED;
    for (int64_t direction = 0; direction < value->shape[0]; direction++) {
        for (int part = 0; part < parts; part++) {
            nn_pack(stored_part(&all, OPH_FLOAT32, direction, part), all.depth, all.columns[part],
                    packed + packed_start(&all, direction, part));
        }
    }
    return OPH_OK;
}

oph_code nn_rnn_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return prepare(call, NN_RNN, input, value);
}

oph_code nn_gru_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return prepare(call, NN_GRU, input, value);
}

oph_code nn_lstm_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return prepare(call, NN_LSTM, input, value);
}

oph_code nn_weights_read(oph_call *call, nn_layer_kind kind, int64_t input,
                         nn_weights *out_weights) {
    const oph_tensor *tensor = oph_input(call, input);
    *out_weights = weights_of(kind, input, tensor);
    out_weights->packed = call->prepared[input];
    return out_weights->packed ? OPH_OK : nn_read(call, tensor, &out_weights->data);
}

void nn_weights_select(const nn_weights *all, int64_t direction, int part, nn_product *product) {
    product->columns = all->columns[part];
    product->depth = all->depth;
    if (all->packed)
        product->packed_b = all->packed + packed_start(all, direction, part);
    else
        product->b = stored_part(all, product->dtype, direction, part);
}
