/* Two filters for audio that comes in chunks. Each node keeps what it needs of earlier ones. */
#include <string.h>

#include <ophost/plugin.h>

enum {
    none,
    ring_not_cleared,
    wrap_off_by_one,
    more_channels,
    zero_delay,
    static_position,
    old_ring_leak,
    claims_thread_safe,
    emphasis_in_place,
    chunk_on_stack
};
#ifndef BUG
#define BUG none
#endif

enum { MAX_DELAY = 48000, MAX_CHANNELS = 64, MAX_FRAME = 512, USUAL_CHUNK = 4096 };

struct echo {
    int64_t delay, channels, position;
    float *ring; /* [channels, delay] */
};

static oph_code create_echo(oph_call *call, void **out_state) {
    const int64_t delay = oph_int_attribute(call, 0);
    if (delay < (BUG == zero_delay ? 0 : 1) || delay > MAX_DELAY)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"delay\" must be from 1 to %d", MAX_DELAY);
    struct echo *echo = oph_allocate(call, sizeof *echo);
    if (!echo) return OPH_OUT_OF_MEMORY;
    *echo = (struct echo){.delay = delay};
    *out_state = echo;
    return OPH_OK;
}

static void destroy_echo(oph_call *call, void *state) {
    struct echo *echo = state;
    oph_free(call, echo->ring);
    oph_free(call, echo);
}

/* Starts from silence, with another number of channels. */
static oph_code restart_echo(oph_call *call, struct echo *echo, int64_t channels) {
    const uint64_t bytes = channels * echo->delay * sizeof(float);
    float *ring = oph_allocate(call, bytes);
    if (!ring) return OPH_OUT_OF_MEMORY;
    if (BUG != ring_not_cleared) memset(ring, 0, bytes);
    if (BUG != old_ring_leak) oph_free(call, echo->ring);
    *echo = (struct echo){.delay = echo->delay, .channels = channels, .ring = ring};
    return OPH_OK;
}

static oph_code add_echo(oph_call *call) {
    static int64_t last_position;
    struct echo *echo = call->state;
    const oph_tensor *samples = oph_input(call, 0);
    const int64_t channels = samples->shape[0], length = samples->shape[1];
    const float feedback = oph_float_attribute(call, 1);
    if (channels > MAX_CHANNELS)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "there are over %d channels", MAX_CHANNELS);
    if (!channels || !length) return OPH_OK;
    if (BUG == more_channels ? !echo->ring : channels != echo->channels) {
        const oph_code code = restart_echo(call, echo, channels);
        if (code) return code;
    }
    int64_t *position = BUG == static_position ? &last_position : &echo->position;
    for (int64_t channel = 0; channel < channels; channel++) {
        const float *in = oph_f32(samples) + channel * length;
        float *out = oph_f32(oph_output(call, 0)) + channel * length;
        float *ring = echo->ring + channel * echo->delay;
        for (int64_t i = 0, at = *position; i < length; i++) {
            out[i] = ring[at] = in[i] + feedback * ring[at];
            at++;
            if (BUG == wrap_off_by_one ? at > echo->delay : at == echo->delay) at = 0;
        }
    }
    *position = (*position + length) % echo->delay;
    return OPH_OK;
}

struct framer {
    float previous;
    int64_t pending_count;
    float pending[MAX_FRAME];
};

static oph_code create_framer(oph_call *call, void **out_state) {
    const int64_t width = oph_int_attribute(call, 0), hop = oph_int_attribute(call, 1);
    if (hop < 1 || hop > width || width > MAX_FRAME)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "1 <= hop <= width <= %d must hold", MAX_FRAME);
    struct framer *framer = oph_allocate(call, sizeof *framer);
    if (!framer) return OPH_OUT_OF_MEMORY;
    *framer = (struct framer){0};
    *out_state = framer;
    return OPH_OK;
}

static void destroy_framer(oph_call *call, void *state) {
    oph_free(call, state);
}

static oph_code cut_frames(oph_call *call) {
    struct framer *framer = call->state;
    const int64_t width = oph_int_attribute(call, 0), hop = oph_int_attribute(call, 1);
    const float emphasis = oph_float_attribute(call, 2);
    float *in = oph_f32(oph_input(call, 0));
    const int64_t length = oph_count(oph_input(call, 0)), total = framer->pending_count + length;
    const int64_t shape[2] = {total < width ? 0 : (total - width) / hop + 1, width};

    float usual[USUAL_CHUNK + MAX_FRAME], *joined = usual;
    if (BUG != chunk_on_stack && length > USUAL_CHUNK)
        joined = oph_scratch(call, total * sizeof *joined);
    if (!joined) return OPH_OUT_OF_MEMORY;
    const oph_tensor *frames = oph_allocate_output(call, 0, 2, shape);
    if (!frames) return OPH_FAILED;

    memcpy(joined, framer->pending, framer->pending_count * sizeof *joined);
    for (int64_t i = 0; i < length; i++) {
        const float emphasised = in[i] - emphasis * framer->previous;
        framer->previous = in[i];
        if (BUG == emphasis_in_place) in[i] = emphasised;
        joined[framer->pending_count + i] = emphasised;
    }
    for (int64_t i = 0; i < shape[0]; i++)
        memcpy(oph_f32(frames) + i * width, joined + i * hop, width * sizeof *joined);
    framer->pending_count = total - shape[0] * hop;
    memcpy(framer->pending, joined + shape[0] * hop, framer->pending_count * sizeof *joined);
    return OPH_OK;
}

static const oph_op echo_op = {
    .size = sizeof(oph_op),
    .signature = "Echo<delay: int = 160, feedback: float = 0.5>(samples: float32[C, T])"
                 " -> (mixed: float32[C, T])",
    .doc = "Adds the output of `delay` samples ago. A change in the channels clears the echo.",
    .compute = add_echo,
    .create = create_echo,
    .destroy = destroy_echo,
    .flags = OPH_OP_EFFECT,
};

static const oph_op frames_op = {
    .size = sizeof(oph_op),
    .signature = "Frames<width: int = 400, hop: int = 160, emphasis: float = 0.97>"
                 "(samples: float32[T]) -> (frames: float32[?, width])",
    .doc = "Boosts high frequencies, and gives the overlapping frames that the chunk completes.",
    .compute = cut_frames,
    .create = create_framer,
    .destroy = destroy_framer,
    .flags = OPH_OP_EFFECT | (BUG == claims_thread_safe ? OPH_OP_THREAD_SAFE : 0),
    .samples = "[{\"attributes\": {\"width\": 4, \"hop\": 2},"
               "  \"inputs\": {\"samples\": [0.1, 0.4, -0.2, 0.3, 0.8, -0.5, 0.2]}}]",
};

OPH_PLUGIN("audio", &echo_op, &frames_op)
