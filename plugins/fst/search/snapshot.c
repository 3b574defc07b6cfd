/* A search between two chunks. */
#include "snapshot.h"

#include "hash.h"

static int64_t path_count(const snapshot *saved) {
    return (int64_t)saved->token_count * saved->width;
}

static word_link *links_of(const snapshot *saved) {
    return (word_link *)(saved + 1);
}

static path *paths_of(const snapshot *saved) {
    return (path *)(links_of(saved) + saved->link_count);
}

static token *tokens_of(const snapshot *saved) {
    return (token *)(paths_of(saved) + path_count(saved));
}

uint64_t snapshot_bytes(const snapshot *saved) {
    return sizeof *saved + saved->link_count * sizeof(word_link) +
           path_count(saved) * sizeof(path) + saved->token_count * sizeof(token);
}

static uint64_t fingerprint_of(const search_setup *setup) {
    uint64_t hash = setup->words ? setup->words->head.fingerprint : setup->graph->head.fingerprint;
    return hash_append(hash_append(hash, setup->label_offset), setup->ctc_blank);
}

static void copy(void *to, const void *from, uint64_t bytes) {
    if (bytes) memcpy(to, from, bytes);
}

oph_code snapshot_take(oph_call *call, const search *self, snapshot **out_saved) {
    const frontier *tokens = &self->tokens.current;
    snapshot head = {fingerprint_of(self->setup), self->frame_count, self->words.count,
                     tokens->count, self->tokens.width};
    snapshot *saved = *out_saved = oph_allocate(call, snapshot_bytes(&head));
    if (!saved) return OPH_OUT_OF_MEMORY;
    *saved = head;
    copy(links_of(saved), self->words.links, saved->link_count * sizeof(word_link));
    copy(paths_of(saved), tokens->paths, path_count(saved) * sizeof(path));
    copy(tokens_of(saved), tokens->tokens, saved->token_count * sizeof(token));
    return OPH_OK;
}

static bool has_sound_sizes(const snapshot *head, uint64_t bytes) {
    return head->frame_count >= 0 && head->link_count >= 0 && head->token_count >= 0 &&
           head->token_count <= MOST_TOKENS && head->width >= 1 && head->width <= MOST_PATHS &&
           snapshot_bytes(head) == bytes;
}

static bool has_sound_paths(const snapshot *saved) {
    for (int32_t i = 0; i < saved->link_count; i++) {
        int32_t previous = links_of(saved)[i].previous;
        if (previous < NO_LINK || previous >= i) return false;
    }
    const path *paths = paths_of(saved);
    for (int64_t i = 0; i < path_count(saved); i++) {
        bool is_in_order =
            i % saved->width ? paths[i].cost >= paths[i - 1].cost : isfinite(paths[i].cost);
        int32_t link_count = paths[i].cost < INFINITY ? saved->link_count : 0;
        if (!is_in_order || paths[i].link < NO_LINK || paths[i].link >= link_count) return false;
    }
    return true;
}

static oph_code fail_damaged(oph_call *call) {
    return FAIL(call, OPH_INVALID_ARGUMENT, "the saved search is damaged");
}

oph_code snapshot_read(oph_call *call, const void *data, uint64_t bytes, snapshot **out_saved) {
    snapshot head;
    if (bytes < sizeof head) return fail_damaged(call);
    memcpy(&head, data, sizeof head);
    if (!has_sound_sizes(&head, bytes)) return fail_damaged(call);
    snapshot *saved = oph_allocate(call, bytes);
    if (!saved) return OPH_OUT_OF_MEMORY;
    memcpy(saved, data, bytes);
    if (!has_sound_paths(saved)) {
        oph_free(call, saved);
        return fail_damaged(call);
    }
    *out_saved = saved;
    return OPH_OK;
}

static bool fits(const search_setup *setup, token key) {
    const search_graph *graph = setup->graph;
    return key.state >= 0 && key.state < graph->state_count && key.lm_state >= 0 &&
           key.lm_state < (setup->lm ? setup->lm->table.state_count : 1) &&
           (key.last_label == FST_EPSILON ||
            (key.last_label >= graph->lowest_label && key.last_label <= graph->highest_label));
}

oph_code snapshot_resume(oph_call *call, const snapshot *saved, search *self) {
    if (saved->fingerprint != fingerprint_of(self->setup) || saved->width != self->tokens.width) {
        return FAIL(
            call, OPH_INVALID_ARGUMENT,
            "this utterance began with another graph, language model, boosts or attributes; "
            "end it as it began, with \"is_last\", or use a new search");
    }
    for (int32_t i = 0; i < saved->token_count; i++) {
        if (!fits(self->setup, tokens_of(saved)[i])) return fail_damaged(call);
    }
    TRY(tokens_reserve(call, &self->tokens, saved->token_count));
    TRY(history_reserve(call, &self->words, saved->link_count));
    frontier *tokens = &self->tokens.current;
    copy(self->words.links, links_of(saved), saved->link_count * sizeof(word_link));
    copy(tokens->paths, paths_of(saved), path_count(saved) * sizeof(path));
    copy(tokens->tokens, tokens_of(saved), saved->token_count * sizeof(token));
    self->frame_count = saved->frame_count;
    self->words.count = saved->link_count;
    tokens->count = saved->token_count;
    return OPH_OK;
}
