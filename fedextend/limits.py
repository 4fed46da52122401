"""Hard limits. Input past them is refused before any work is done."""

MAX_COLUMNS = 20_000
MAX_LEVELS = 1_000
MAX_SITES = 1_024

# Whole numbers with more distinct values than this are read as continuous.
MAX_INFERRED_LEVELS = 20

# The numbers in one answer, and so the cells of one dense table. Larger batches are split.
MAX_ANSWER_NUMBERS = 2**23
MAX_REQUEST_BYTES = 2**25
# In one request.
MAX_QUERIES = 256
# In one query.
MAX_ITEMS = 2**18

# The estimated steps of one request at one site: about an hour of a core.
MAX_WORK = 4 * 10**12
# The analyst splits batches far below that, since it knows the rows only roughly.
BATCH_WORK = MAX_WORK // 32

# A site's rows times its columns. A cell takes up to 8 bytes.
MAX_CELLS = 10**9
# Its rows times the levels of all its columns, if it counts tables. Each takes 2 bits, so 4 GiB.
MAX_LEVEL_CELLS = 2**34

MAX_TEST_COLUMNS = 128
MAX_PERMUTATIONS = 99_999
MAX_FEATURES = 200
MAX_ITERATIONS = 1_000

# A table with fewer rows than this for each cell is too sparse for a site to test.
ROWS_PER_CELL = 5
# The share of each site's rows in a resample.
SUBSAMPLE_SHARE = 0.8

# The terms of a private summary. Exact noise for so many takes each site about 15 seconds.
MAX_PRIVATE_MODEL_TERMS = 200
MAX_PRIVATE_TERMS = 1_000
# Work that is likely to take longer than this says so first.
LONG_SECONDS = 180
