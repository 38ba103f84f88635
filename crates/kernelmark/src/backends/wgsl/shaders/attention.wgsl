// How many keys, from the first, a head's query number `query` sees.
fn visible_keys(query: u32) -> u32 {
    return KV_LEN - select(0u, Q_LEN - 1u - min(query, Q_LEN - 1u), CAUSAL);
}

// Where the keys, and the values, of a query head start.
fn kv_start(head: u32) -> u32 {
    return head / HEADS_PER_KV * KV_LEN * DIM;
}
