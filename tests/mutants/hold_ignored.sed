# src/shard/claim.c: a writer neither waits for another's hold nor ends it.
s/c->request.goal == SHARD_WRITING && shard_is_held_by_another(c->set, sv)/false/
s/else if (shard_is_held_by_another(c->set, sv) &&/else if (c->request.goal == SHARD_HOLDING \&\& shard_is_held_by_another(c->set, sv) \&\&/
