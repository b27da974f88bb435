#include "catalog.h"

#include "commands/commands.h"
#include "input/options.h"
#include "output/printer.h"

const flag flags[FLAG_LIMIT_OF_IDS] = {
    [FLAG_ACK] = {"ack", NULL, "Print the count of acknowledged rows after each commit."},
    [FLAG_ALL_WORDS] = {"all-words", NULL, "Find only rows that have every word."},
    [FLAG_OPERATORS] = {"operators", NULL,
                        "Read operators in the words: -word, AND, prefix* and so on."},
    [FLAG_API_KEY_FILE] = {"api-key-file", "FILE",
                           "Admit only clients with a key in this file, one a line."},
    [FLAG_BASE_ONLY] = {"base-only", NULL, "Read the base table alone, as a Lance reader does."},
    [FLAG_BASE_VERSION] = {"version", "N", "Read the base table as of this version."},
    [FLAG_BATCH_ROWS] = {"batch-rows", "N", "Rows in each commit. Default: about 8 MB of input."},
    [FLAG_COLUMNS] = {"columns", "COLS", "The columns to load, or * for all."},
    [FLAG_COMPUTE] = {"compute", "NAME=EXPR", "Add a computed column.", .repeats = true},
    [FLAG_COUNT] = {"count", NULL, "Print the number of rows instead of the rows."},
    [FLAG_DATE_ORDER] = {"date-order", "dmy|mdy", "Whether 03/04/2026 is in April or in March."},
    [FLAG_DECIMAL_MARK] = {"decimal-mark", "point|comma", "What comes before a number's fraction."},
    [FLAG_DEFAULT] = {"default", "KEY=VALUE", "A writer default, such as durability=os.",
                      .repeats = true},
    [FLAG_DELIMITER] =
        {"delimiter", "CHAR",
         "What separates fields; 'tab' for a tab, or 'none' if each line is one field."},
    [FLAG_DRAIN_TIMEOUT] = {"drain-timeout", "TIME",
                            "How long requests may go on after SIGTERM. Default: 25s."},
    [FLAG_DROP] = {"drop", NULL, "Remove the index."},
    [FLAG_DROP_TAG] = {"drop", NULL, "Remove the tag."},
    [FLAG_DRY_RUN] = {"dry-run", NULL, "Say what would be done, and change nothing."},
    [FLAG_DURABILITY] = {"durability", "async|os|sync",
                         "What a commit survives: sync (the default) power loss, os the death of "
                         "the process, async neither."},
    [FLAG_EF] = {"ef", "N", "The effort of a vector search, as HNSW's ef; more is more exact."},
    [FLAG_EF_CONSTRUCTION] = {"ef-construction", "N",
                              "HNSW's ef_construction, which changes nothing."},
    [FLAG_ENCODING] = {"encoding", "NAME", "The text's encoding, as iconv names it."},
    [FLAG_EPOCH] = {"epoch", EPOCH_UNITS,
                    "What a number in a date column counts since 1970, or excel for serial dates."},
    [FLAG_EXACT] = {"exact", NULL, "Compare with every vector, bypassing the index."},
    [FLAG_EXIST_OK] = {"exist-ok", NULL,
                       "If the table exists with these columns, leave it as it is."},
    [FLAG_EXPLAIN] = {"explain", NULL, "Run the query and describe how, as JSON."},
    [FLAG_FILE] = {"file", "FILE", "Take the keys from a file of rows, or - for standard input."},
    [FLAG_FOREIGN_VERSIONS] = {"foreign-versions", NULL,
                               "Also remove old versions that other tools made."},
    [FLAG_FORMAT] = {"format", INPUT_FORMATS, "The input's format. Default: detected."},
    [FLAG_FRESH_ONLY] = {"fresh-only", NULL, "Read only rows that are not yet compacted."},
    [FLAG_FROM] = {"from", "FILE", "Load this file, or - for standard input."},
    [FLAG_FUZZINESS] = {"fuzziness", "N", "Edits allowed in each word, up to 2."},
    [FLAG_HEADER_LINE] = {"header-line", "N", "The line with the columns' names."},
    [FLAG_HELP] = {"help", NULL, "Show this help.", 'h'},
    [FLAG_HISTORY] =
        {"history", "TIME",
         "Keep versions that a command or call made or replaced this long. Default: 7d."},
    [FLAG_IDLE_TIMEOUT] = {"idle-timeout", "TIME",
                           "Close a connection that is silent this long. Default: 6m."},
    [FLAG_IF_ABSENT] = {"if-absent", NULL, "Insert new keys, and leave the others as they are."},
    [FLAG_IGNORE_UNKNOWN_COLUMNS] = {"ignore-unknown-columns", NULL,
                                     "Leave out columns that the table lacks."},
    [FLAG_INDEXES] = {"indexes", "NAMES", "The indexes to load."},
    [FLAG_KEEP_ACCENTS] = {"keep-accents", NULL, "Tell é from e in a text index."},
    [FLAG_KEEP_CASE] = {"keep-case", NULL, "Tell capitals from small letters in a text index."},
    [FLAG_KEEP_STOP_WORDS] = {"keep-stop-words", NULL, "Index common words too, such as 'the'."},
    [FLAG_KEEP_SUFFIXES] = {"keep-suffixes", NULL, "Tell 'runs' from 'run' in a text index."},
    [FLAG_KEY] = {"key", "COLS", "The primary key's columns.", 'k'},
    [FLAG_LANGUAGE] = {"language", "NAME", "The language to stem, or none. Default: english."},
    [FLAG_LIMIT] = {"limit", "N", "The most rows. Default: all, or 10 for a search.", 'n'},
    [FLAG_LINKS] = {"links", "N", "HNSW's M, which changes nothing."},
    [FLAG_LISTEN] = {"listen", "ADDRESS", "An IP address and a port. Default: 127.0.0.1:8470."},
    [FLAG_MAINTAIN] = {"maintain", "INDEXES", "The indexes that fresh rows keep. Default: all."},
    [FLAG_MAX_BODY] = {"max-body", "SIZE",
                       "The largest request, once decompressed. Default: 256M."},
    [FLAG_MAX_CONNECTIONS] = {"max-connections", "N",
                              "The most clients' connections. Default: 1024."},
    [FLAG_MAX_DISTANCE] = {"max-distance", "NUMBER", "Find only rows nearer than this."},
    [FLAG_MAX_TABLES] = {"max-tables", "N", "The most tables kept open. Default: 64."},
    [FLAG_MEMORY] = {"memory", "SIZE", "The budget for memtables and builds. Default: 512M."},
    [FLAG_METRIC] = {"metric", "l2|cosine|dot|hamming", "The distance; l2 is squared."},
    [FLAG_MOVE] = {"move", NULL, "Move a tag that exists."},
    [FLAG_NAME] = {"name", "NAME", "The index's name. Default: COL_idx."},
    [FLAG_NEAR] = {"near", "VECTOR", "Find the nearest rows to [0.1, ...], or to that in @FILE."},
    [FLAG_NO_HEADER] = {"no-header", NULL, "The fields are the table's columns, in order."},
    [FLAG_NO_MAINTENANCE] = {"no-maintenance", NULL,
                             "Leave flushing, compaction and clean-up to a later command."},
    [FLAG_NO_REPLACE] = {"no-replace", NULL, "Fail instead of replacing an index."},
    [FLAG_NULL] = {"null", "WORD", "Take this word for null, in text columns too."},
    [FLAG_OFFSET] = {"offset", "N", "Rows to pass over first."},
    [FLAG_OLDER_THAN] = {"retention", "TIME",
                         "Remove all that was superseded this long ago, as 90s, 2h or 0, history "
                         "included. Default: 5m, and 7d for history."},
    [FLAG_OP_COLUMN] = {"op-column", "COL", "The column that says whether to upsert or delete."},
    [FLAG_ORDER_BY] = {"order-by", "COLS", "Sort by 'COL [desc] [nulls first], ...'."},
    [FLAG_OUTPUT] = {"output", OUTPUT_FORMATS, "Default: table on a terminal, else jsonl.", 'o'},
    [FLAG_OVERWRITE] = {"overwrite", NULL, "If the table exists, replace it in a new version."},
    [FLAG_PARAM] = {"param", "VALUE", "The value of the next ? or $N in an expression.",
                    .repeats = true},
    [FLAG_PARENT] = {"parent", "COL", "The struct to add to."},
    [FLAG_PARTIAL] = {"partial", NULL, "Columns that a row leaves out keep their values."},
    [FLAG_PATH] = {"path", "PATH", "The value to index in a JSON column, as $.user.name."},
    [FLAG_QUIET] = {"quiet", NULL, "No progress, summaries or notes.", 'q'},
    [FLAG_QUOTING] = {"quoting", QUOTINGS,
                      "Whether quotes enclose fields, or are plain characters."},
    [FLAG_REMOVE_STOP_WORDS] = {"remove-stop-words", NULL,
                                "Leave common words out of the index (the default)."},
    [FLAG_REPLACE] = {"replace", NULL,
                      "Replace an index of this name, or this type and column (the default)."},
    [FLAG_RETENTION] =
        {"retention", "TIME",
         "Keep files that readers may need this long, as 90s, 2h or 0. Default: 5m."},
    [FLAG_SCHEMA] = {"schema", "COLUMNS", "The columns, as 'id int64, emb vector(384)'."},
    [FLAG_SELECT] = {"select", "COLS", "The columns to print. Default: all.", 's'},
    [FLAG_SET] = {"set", "COL=EXPR", "A column's new value.", .repeats = true},
    [FLAG_SHARD] = {"shard", "SHARDING", "bucket:COL:N or identity:COL. Default: one shard."},
    [FLAG_SKIP_BAD_ROWS] = {"skip-bad-rows", NULL, "Report bad rows and load the others."},
    [FLAG_STORAGE] = {"storage", "KEY=VALUE", "How to reach an s3:// table, as region=eu-west-1.",
                      .repeats = true},
    [FLAG_TAG] = {"tag", "NAME", "The version that this tag names."},
    [FLAG_TAKEOVER] = {"takeover", NULL, "Evict the other writers, whose later writes fail."},
    [FLAG_TARGET_RECALL] =
        {"target-recall", "SHARE",
         "The share of the true nearest rows to find, such as 0.99; 1 is exact."},
    [FLAG_TEXT] = {"text", "WORDS", "Find the best rows for these words and \"phrases\"."},
    [FLAG_TEXT_COLUMN] = {"text-column", "COLS", "The columns that --text searches."},
    [FLAG_TLS_CERT] = {"tls-cert", "FILE", "Serve HTTPS with this certificate chain, in PEM."},
    [FLAG_TLS_KEY] = {"tls-key", "FILE", "The certificate's private key, in PEM."},
    [FLAG_TYPE] = {"type", "vector|text|scalar", "The kind of index."},
    [FLAG_TYPES] = {"types", "COLUMNS", "Set these types, as 'zip string', and infer the rest."},
    [FLAG_UPDATE_IF] = {"update-if", "EXPR",
                        "Replace a row only if, say, 'target.version < source.version'."},
    [FLAG_UPDATE_ONLY] = {"update-only", NULL, "Replace rows, and leave out new keys."},
    [FLAG_VECTOR_COLUMN] = {"vector-column", "COL", "The column that --near searches."},
    [FLAG_VERSION] = {"version", "N", "The version's number."},
    [FLAG_WAIT] = {"wait", "TIME", "How long to wait while the table is busy. Default: 5s."},
    [FLAG_WHERE] = {"where", "EXPR", "Only rows for which this SQL condition holds.", 'w'},
};

#define FLAGS(...) ((const flag_id[]){__VA_ARGS__, FLAG_STORAGE, FLAG_HELP, NO_FLAG})
#define ONLY_STORAGE ((const flag_id[]){FLAG_STORAGE, FLAG_HELP, NO_FLAG})
#define ONLY_HELP ((const flag_id[]){FLAG_HELP, NO_FLAG})
#define CLAIMING FLAG_TAKEOVER, FLAG_WAIT, FLAG_MEMORY, FLAG_QUIET
#define WRITING FLAG_DURABILITY, FLAG_NO_MAINTENANCE, FLAG_HISTORY, CLAIMING
#define SPEC FLAG_SHARD, FLAG_MAINTAIN, FLAG_DEFAULT
#define TIERS FLAG_BASE_ONLY, FLAG_FRESH_ONLY, FLAG_BASE_VERSION
#define INPUT                                                                                      \
    FLAG_FORMAT, FLAG_BATCH_ROWS, FLAG_SKIP_BAD_ROWS, FLAG_DELIMITER, FLAG_QUOTING,                \
        FLAG_HEADER_LINE, FLAG_NO_HEADER, FLAG_ENCODING, FLAG_DECIMAL_MARK, FLAG_DATE_ORDER,       \
        FLAG_EPOCH, FLAG_NULL
#define KEYS_TEXT                                                                                  \
    "A composite KEY is written as a line of CSV, such as eu,7. Put -- before a key that looks "   \
    "like a flag."

const command commands[] = {
    {"create", "Write", "TABLE", 1, 1, "Make a table, from a schema or a file",
     "Makes a table. With --from it loads the file, and without --schema it infers the columns "
     "from it. If the file fails to load, nothing is changed. Columns outside the key are nullable "
     "unless they are declared not null. A table without a key can only be appended to.",
     "upwell create items.lance --key id --schema 'id int64, title string, emb vector(384)'\n"
     "upwell create sales.lance --key region,day --from sales.csv.gz --types 'zip string'\n",
     .flags = FLAGS(FLAG_KEY, FLAG_SCHEMA, FLAG_FROM, FLAG_TYPES, SPEC, INPUT, FLAG_OP_COLUMN,
                    FLAG_IGNORE_UNKNOWN_COLUMNS, FLAG_OVERWRITE, FLAG_EXIST_OK, FLAG_DURABILITY,
                    FLAG_HISTORY, CLAIMING),
     run_create},
    {"upsert", NULL, "TABLE [FILE...|-]", 1, SIZE_MAX,
     "Insert rows, or replace those of the same key",
     "Writes rows of CSV, TSV, JSON, JSON Lines or Arrow, which may be compressed with gzip or "
     "zstd. A file is checked whole before its first commit. Standard input is committed whenever "
     "a batch is full or the input pauses.",
     "upwell upsert items.lance monday.csv tuesday.jsonl\n"
     "echo '{\"id\": 7, \"price\": 19.5}' | upwell upsert items.lance - --partial\n"
     "tail -f changes.jsonl | upwell upsert items.lance - --op-column op --ack\n",
     .flags = FLAGS(FLAG_PARTIAL, FLAG_IF_ABSENT, FLAG_UPDATE_ONLY, FLAG_UPDATE_IF, FLAG_PARAM,
                    FLAG_OP_COLUMN, FLAG_ACK, FLAG_IGNORE_UNKNOWN_COLUMNS, INPUT, WRITING),
     run_upsert},
    {"update", NULL, "TABLE", 1, 1, "Change columns of the rows that match",
     "Sets columns to the values of SQL expressions, in every row unless --where is given.",
     "upwell update items.lance --set 'price = price * 0.9' --where 'stock > ?' --param 100\n",
     .flags = FLAGS(FLAG_SET, FLAG_WHERE, FLAG_PARAM, WRITING), run_update},
    {"delete", NULL, "TABLE [KEY...]", 1, SIZE_MAX, "Delete rows by key or by condition",
     "Deletes the rows of these keys, those that --where matches, or those whose keys are in a "
     "file. An absent key is no error. " KEYS_TEXT,
     "upwell delete items.lance 7 9\n"
     "upwell delete items.lance --where 'stock = 0'\n"
     "upwell delete items.lance --file discontinued.csv\n",
     .flags = FLAGS(FLAG_WHERE, FLAG_PARAM, FLAG_FILE, FLAG_ACK, INPUT, WRITING), run_delete},

    {"get", "Read", "TABLE KEY...", 2, SIZE_MAX, "Print the rows of some keys",
     "Prints a row for each key that has one, in the order asked. " KEYS_TEXT,
     "upwell get items.lance 7 9 --select title,price\n"
     "upwell get sales.lance eu,2026-03-04\n",
     .flags = FLAGS(FLAG_SELECT, FLAG_OUTPUT, TIERS, FLAG_QUIET), run_get},
    {"query", NULL, "TABLE", 1, 1, "Filter, count and search",
     "Prints the rows that match. --near searches by vector and adds _distance, --text searches by "
     "words and adds _score, and both together add _relevance_score. No search needs an index.",
     "upwell query items.lance --where 'price < 20' --order-by 'price desc' --limit 5\n"
     "upwell query items.lance --text 'red \"running shoes\"' --select id,title\n"
     "upwell query items.lance --near '[0.1, 0.7, 0.2]' --metric cosine\n"
     "upwell query items.lance --output csv > items.csv\n",
     .flags = FLAGS(FLAG_WHERE, FLAG_PARAM, FLAG_SELECT, FLAG_COMPUTE, FLAG_ORDER_BY, FLAG_LIMIT,
                    FLAG_OFFSET, FLAG_COUNT, FLAG_NEAR, FLAG_VECTOR_COLUMN, FLAG_METRIC, FLAG_EXACT,
                    FLAG_TARGET_RECALL, FLAG_EF, FLAG_MAX_DISTANCE, FLAG_TEXT, FLAG_TEXT_COLUMN,
                    FLAG_ALL_WORDS, FLAG_OPERATORS, FLAG_FUZZINESS, TIERS, FLAG_EXPLAIN,
                    FLAG_OUTPUT, FLAG_QUIET),
     run_query},

    {"index", "Shape", "TABLE [COL]", 1, 2, "Build, drop or list indexes",
     "Builds an index for the rows so far, and keeps every later row in it. Without a column, "
     "lists the table's indexes.",
     "upwell index items.lance emb --type vector --metric cosine\n"
     "upwell index items.lance meta.tenant --type scalar\n"
     "upwell index items.lance title --type text --drop\n"
     "upwell index items.lance\n",
     .flags = FLAGS(FLAG_TYPE, FLAG_PATH, FLAG_DROP, FLAG_NAME, FLAG_REPLACE, FLAG_NO_REPLACE,
                    FLAG_METRIC, FLAG_LINKS, FLAG_EF_CONSTRUCTION, FLAG_LANGUAGE,
                    FLAG_REMOVE_STOP_WORDS, FLAG_KEEP_STOP_WORDS, FLAG_KEEP_SUFFIXES,
                    FLAG_KEEP_CASE, FLAG_KEEP_ACCENTS, FLAG_OUTPUT, FLAG_MEMORY, FLAG_QUIET),
     run_index},
    {"alter", NULL, "TABLE CHANGE", 3, SIZE_MAX, "Add, drop or rename a column",
     "CHANGE is one of: add 'COL TYPE', compute 'COL = EXPR', drop COL, rename OLD NEW, nullable "
     "COL. A dot goes into a struct, as in address.city. No data is rewritten, and other writers "
     "and readers may stay open.",
     "upwell alter items.lance add 'stock int32'\n"
     "upwell alter items.lance rename title name\n",
     "add compute drop rename nullable", FLAGS(FLAG_PARENT, CLAIMING), run_alter},
    {"enable", NULL, "TABLE", 1, 1, "Turn on streaming writes for a Lance table made elsewhere",
     "Declares the primary key, unless the table has it already, and sets a write spec. Rows that "
     "repeat a key are reported, and stay until that key is written.",
     "upwell enable products.lance --key sku --shard bucket:sku:8\n",
     .flags = FLAGS(FLAG_KEY, SPEC, FLAG_QUIET), run_enable},
    {"spec", NULL, "TABLE [set|unset]", 1, 2, "Show, set or unset the write spec",
     "A table with a write spec sends writes through its log and memtables. Without one, each "
     "write "
     "commits to the base table. Unsetting checkpoints first.",
     "upwell spec items.lance\n"
     "upwell spec items.lance unset\n"
     "upwell spec items.lance set --shard bucket:id:4 --default durability=os\n",
     "set unset", FLAGS(SPEC, CLAIMING), run_spec},

    {"versions", "History", "TABLE", 1, 1, "List the versions and their tags",
     "Lists the versions that clean-up has left, oldest first. Rows that are not yet compacted are "
     "in none of them.",
     "upwell versions items.lance\n", .flags = FLAGS(FLAG_OUTPUT), run_versions},
    {"tag", NULL, "TABLE NAME", 2, 2, "Name a version, to keep it",
     "Tags a version, which clean-up then leaves. Without --version the tag holds every row that "
     "has been acknowledged.",
     "upwell tag items.lance launch\n"
     "upwell tag items.lance launch --version 4 --move\n"
     "upwell tag items.lance launch --drop\n",
     .flags = FLAGS(FLAG_VERSION, FLAG_MOVE, FLAG_DROP_TAG, CLAIMING), run_tag},
    {"restore", NULL, "TABLE", 1, 1, "Bring back an earlier version",
     "Commits a new version with the rows, columns, key, write spec and indexes of an earlier one. "
     "Restoring the version before the new one undoes that. Other writers wait for it.",
     "upwell restore items.lance --tag launch\n"
     "upwell restore items.lance --version 4\n",
     .flags = FLAGS(FLAG_VERSION, FLAG_TAG, CLAIMING), run_restore},

    {"flush", "Maintain", "TABLE", 1, 1, "Seal the memtables into SSTables",
     "Writes each shard's memtable to an SSTable, so that opening the table replays no log.",
     "upwell flush items.lance\n", .flags = FLAGS(CLAIMING), run_flush},
    {"compact", NULL, "TABLE", 1, 1, "Merge the SSTables into the base table",
     "Merges the flushed rows into the base table.", "upwell compact items.lance\n",
     .flags = FLAGS(CLAIMING), run_compact},
    {"checkpoint", NULL, "TABLE", 1, 1, "Flush and compact",
     "Flushes and compacts, after which any Lance reader sees every row.",
     "upwell checkpoint items.lance\n", .flags = FLAGS(CLAIMING), run_checkpoint},
    {"optimize", NULL, "TABLE", 1, 1, "Checkpoint, and merge small or mostly dead fragments",
     "Checkpoints, and then rewrites the base table's small or mostly dead fragments as fewer.",
     "upwell optimize items.lance\n", .flags = FLAGS(CLAIMING), run_optimize},
    {"gc", NULL, "TABLE", 1, 1, "Remove files that are no longer needed",
     "Removes obsolete log entries, SSTables, versions and index files. Tagged versions stay.",
     "upwell gc items.lance --dry-run\n"
     "upwell gc items.lance --retention 0\n",
     .flags = FLAGS(FLAG_DRY_RUN, FLAG_OLDER_THAN, FLAG_HISTORY, FLAG_FOREIGN_VERSIONS, FLAG_OUTPUT,
                    FLAG_QUIET),
     run_gc},
    {"prewarm", NULL, "TABLE", 1, 1, "Load a table into the cache ahead of its queries",
     "Loads every column and index, or just those that are named. A table on S3 goes into the "
     "cache that processes share, and a local one into the system's page cache.",
     "upwell prewarm items.lance\n"
     "upwell prewarm items.lance --columns id\n",
     .flags = FLAGS(FLAG_COLUMNS, FLAG_INDEXES, FLAG_OUTPUT, FLAG_QUIET), run_prewarm},
    {"repair", NULL, "TABLE", 1, 1, "Salvage a damaged table, and say what is lost",
     "Makes a damaged table sound, with all of it that can still be read. The damaged files and a "
     "report of what is lost stay in the table's _upwell/set-aside folder. The exit status is 3 if "
     "the table was repaired but something was lost.",
     "upwell repair items.lance --dry-run\n"
     "upwell repair items.lance\n",
     .flags = FLAGS(FLAG_DRY_RUN, FLAG_OUTPUT, FLAG_TAKEOVER, FLAG_WAIT, FLAG_QUIET), run_repair},

    {"schema", "Examine", "TABLE", 1, 1, "List the columns",
     "Lists the columns with their types, and their places in the primary key.",
     "upwell schema items.lance\n", .flags = FLAGS(FLAG_BASE_VERSION, FLAG_OUTPUT), run_schema},
    {"stats", NULL, "TABLE", 1, 1, "Show where the rows lie",
     "Draws each shard's tiers with their rows, dead rows, bytes, index coverage and lag, or gives "
     "them as JSON when piped.",
     "upwell stats items.lance\n"
     "upwell stats items.lance | jq .rows\n",
     .flags = FLAGS(FLAG_OUTPUT), run_stats},
    {"verify", NULL, "TABLE", 1, 1, "Check every file for damage",
     "Reads and checks every file, even of a table that no longer opens. The exit status is 1 if "
     "any is damaged.",
     "upwell verify items.lance\n", .flags = FLAGS(FLAG_OUTPUT, FLAG_QUIET), run_verify},
    {"inspect", NULL, "FILE...", 1, SIZE_MAX, "Explain one of a table's files",
     "Explains a log entry, a manifest, a shard manifest, a data file or an index file.",
     "upwell inspect items.lance/_versions/*.manifest\n", .flags = ONLY_STORAGE, run_inspect},

    {"serve", "Serve", "DIR", 1, 1, "Serve a folder of tables to LanceDB's clients",
     "Speaks LanceDB's REST protocol, so that its Python and TypeScript clients work through "
     "host_override. An address that is not loopback needs --api-key-file. The port 0 means any "
     "free one. On SIGTERM or Ctrl-C it finishes the requests that have begun, and exits.",
     "upwell serve data\n"
     "upwell serve data --listen 0.0.0.0:8470 --api-key-file keys --tls-cert c.pem --tls-key "
     "k.pem\n",
     .flags = FLAGS(FLAG_LISTEN, FLAG_API_KEY_FILE, FLAG_TLS_CERT, FLAG_TLS_KEY, FLAG_MAX_BODY,
                    FLAG_MAX_CONNECTIONS, FLAG_MAX_TABLES, FLAG_IDLE_TIMEOUT, FLAG_DRAIN_TIMEOUT,
                    FLAG_DURABILITY, FLAG_MEMORY, FLAG_WAIT, FLAG_RETENTION, FLAG_HISTORY),
     run_serve},

    {"help", "Learn", "[COMMAND]", 0, 1, "Show a command's flags and examples",
     "Describes a command, or lists them all.", "upwell help query\n", .flags = ONLY_HELP,
     run_help},
    {"completion", NULL, "bash|zsh|fish", 1, 1, "Print a script for shell completion",
     "Prints the script that completes commands and flags in that shell.",
     "source <(upwell completion bash)\n", "bash zsh fish", ONLY_HELP, run_completion},
    {"manual", NULL, "", 0, 0, "Print the manual page", "Prints the manual page, as roff.",
     "upwell manual | man -l -\n", .flags = ONLY_HELP, run_manual},
    {0},
};
