# src/shard/placement.c: a key goes to a new shard while its old one still has fresh rows of it.
/p->in_the_way\[holder->shard\] = true/d
