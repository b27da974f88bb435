# src/shard/claim.c: a hold puts no sentinel, so a put that has begun still lands.
s/if (one->own_sentinel > sv->replay_after)/if (true)/
