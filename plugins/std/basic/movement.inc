/* The rows of the ops that make, reshape and move data; plugin.c gives their form. */

/* ---- Making ---- */

#define CONSTANT(attributes)                                                                       \
    "Constant<" attributes ">() -> (output: T) where T: data",                                     \
    "The value of its one attribute.", std_constant, std_constant_infer,                           \
    SAMPLES({"attributes": {"value": [1, 2]}}, {"attributes": {"value": ["a", "b"]}})
SINCE2(1, 9, CONSTANT("value: tensor")),
SINCE1(11, CONSTANT("value?: tensor")),
SINCE7(12, 13, 19, 21, 23, 24, 25,
       CONSTANT("value?: tensor, value_float?: float, value_floats?: floats, value_int?: int, "
                "value_ints?: ints, value_string?: string, value_strings?: strings")),

SINCE6(9, 20, 21, 23, 24, 25,
       "ConstantOfShape<value?: tensor>(input: int64) -> (output: T2) where T2: number | bool",
       "A tensor of the given shape, filled with one value.", std_constant_of_shape,
       std_constant_of_shape_infer, SAMPLES({"inputs": {"input": [2, 3]}})),

#define RANGE(attributes)                                                                          \
    "Range" attributes "(start: T, limit: T, delta: T) -> (output: T[?]) "                         \
    "where T: float | int16 | int32 | int64",                                                      \
    "The numbers from start, in steps of delta, that come before limit.", std_range,               \
    std_range_infer, SAMPLES({"inputs": {"start": 1, "limit": 8, "delta": 2}})
SINCE1(11, RANGE("")),
SINCE1(27, RANGE("<stash_type: int = 1>")),

SINCE3(9, 11, 28,
       "OneHot<axis: int = -1>(indices: T1, depth: T2, values: T3[2]) -> (output: T3) "
       "where T1: number, T2: number, T3: data",
       "Adds an axis that holds values[1] at each index, and values[0] elsewhere.", std_one_hot,
       std_one_hot_infer,
       SAMPLES({"inputs": {"indices": [0, 2, -1], "depth": 3, "values": [0, 1]}})),

#define SEED "seed?: float"
#define NORMAL "mean: float = 0.0, scale: float = 1.0, " SEED
#define UNIFORM "low: float = 0.0, high: float = 1.0, " SEED
#define DRAWING(kernel, shape_function)                                                            \
    kernel, shape_function, std_random_create, std_random_destroy,                                 \
    .flags = OPH_OP_EFFECT | OPH_OP_THREAD_SAFE
#define DRAWN(name, attributes, doc, kernel)                                                       \
    SINCE2(1, 22, name "<" attributes ", dtype: int = 1, shape: ints>() -> (output: T) "           \
           "where T: float", doc ".", DRAWING(kernel, std_random_infer),                           \
           SAMPLES({"attributes": {"shape": [2, 3], "seed": 1}})),                                 \
    SINCE2(1, 22, name "Like<" attributes ", dtype?: int>(input: T1[*S]) -> (output: T2[*S]) "     \
           "where T1: data, T2: float", doc ", in the shape of another tensor.",                   \
           DRAWING(kernel, std_like_infer), SHAPE_ONLY(1),                                         \
           SAMPLES({"attributes": {"seed": 1}, "inputs": {"input": [1, 2, 3]}}))
DRAWN("RandomNormal", NORMAL, "Random numbers from a normal distribution", std_random_normal),
DRAWN("RandomUniform", UNIFORM, "Random numbers from `low` up to `high`", std_random_uniform),

SINCE2(15, 22,
       "Bernoulli<" SEED ", dtype?: int>(input: T1[*S]) -> (output: T2[*S]) "
       "where T1: float, T2: number | bool",
       "1 with each element's probability, and otherwise 0.",
       DRAWING(std_bernoulli, std_like_infer),
       SAMPLES({"attributes": {"seed": 1}, "inputs": {"input": [0, 0.5, 1]}})),

SINCE2(7, 22,
       "Multinomial<" SEED ", dtype: int = 6, sample_size: int = 1>(input: T1[N, ?]) "
       "-> (output: T2[N, sample_size]) where T1: float, T2: int32 | int64",
       "Draws classes for each row of unnormalized log-probabilities.",
       DRAWING(std_multinomial, std_like_infer),
       SAMPLES({"attributes": {"seed": 1, "sample_size": 3}, "inputs": {"input": [[0, 1, -1]]}})),

/* ---- Shapes ---- */

#define SHAPE(attributes)                                                                          \
    "Shape" attributes "(data: T) -> (shape: int64[?])", "The sizes of the axes.", std_shape_of,   \
    std_shape_of_infer, SHAPE_ONLY(1)
SINCE2(1, 13, SHAPE("")),
SINCE6(15, 19, 21, 23, 24, 25, SHAPE("<start: int = 0, end?: int>")),

SINCE7(1, 13, 19, 21, 23, 24, 25, "Size(data: T) -> (size: int64[])", "The number of elements.",
       std_size, std_size_infer, SHAPE_ONLY(1)),

#define ALIASING(shape_function) .infer = (shape_function), .flags = OPH_OP_ALIASES_INPUT

#define IDENTITY                                                                                   \
    "Identity(input: T[*S]) -> (output: T[*S])", "Its input, which may be a handle.",              \
    ALIASING(std_forward_symbols), GRADIENT(Identity)
SINCE2(1, 13, IDENTITY),
SINCE7(14, 16, 19, 21, 23, 24, 25, IDENTITY),

#define DROPOUT(signature)                                                                         \
    signature, "Its input, and a mask that is all true. Training mode is refused.", std_dropout,   \
    ALIASING(std_dropout_infer), GRADIENT(Dropout), SAMPLES({"inputs": {"data": [1, 2, 3]}})
SINCE1(7, DROPOUT("Dropout<ratio: float = 0.5>(data: T[*S]) -> (output: T[*S], mask?: T[*S]) "
                  "where T: float")),
SINCE1(10, DROPOUT("Dropout<ratio: float = 0.5>(data: T[*S]) -> (output: T[*S], mask?: bool[*S]) "
                   "where T: float")),
SINCE3(12, 13, 22, DROPOUT("Dropout<seed?: int>(data: T[*S], ratio?: T1, training_mode?: bool) "
                           "-> (output: T[*S], mask?: bool[*S]) where T: float, T1: float")),

#define RESHAPE(attributes)                                                                        \
    "Reshape" attributes "(data: T, shape: int64) -> (reshaped: T) where T: data",                 \
    "The same elements in another shape, where 0 copies a size and -1 takes what is left.",        \
    ALIASING(std_reshape_infer), GRADIENT(Reshape),                                                \
    SAMPLES({"inputs": {"data": {"shape": [2, 3, 4]}, "shape": [0, -1]}})
SINCE2(5, 13, RESHAPE("")),
SINCE6(14, 19, 21, 23, 24, 25, RESHAPE("<allowzero: int = 0>")),

#define FLATTEN                                                                                    \
    "Flatten<axis: int = 1>(input: T) -> (output: T[?, ?]) where T: data",                         \
    "A matrix whose rows are made of the axes from `axis` on.", ALIASING(std_flatten_infer),       \
    SAMPLES({"inputs": {"input": {"shape": [2, 3, 4]}}}), GRADIENT(Flatten)
SINCE2(1, 9, FLATTEN),
SINCE6(11, 13, 21, 23, 24, 25, FLATTEN),

#define SQUEEZE "Removes axes of size 1.", ALIASING(std_squeeze_infer)
SINCE2(1, 11, "Squeeze<axes?: ints>(data: T) -> (squeezed: T) where T: data", SQUEEZE,
       GRADIENT(Squeeze)),
SINCE5(13, 21, 23, 24, 25, "Squeeze(data: T, axes?: int64) -> (squeezed: T) where T: data", SQUEEZE,
       SAMPLES({"inputs": {"data": [[1, 2]], "axes": [0]}}), GRADIENT(Squeeze)),

#define UNSQUEEZE "Inserts axes of size 1.", ALIASING(std_unsqueeze_infer)
SINCE2(1, 11, "Unsqueeze<axes: ints>(data: T) -> (expanded: T) where T: data", UNSQUEEZE,
       SAMPLES({"attributes": {"axes": [0]}}), GRADIENT(Unsqueeze)),
SINCE5(13, 21, 23, 24, 25, "Unsqueeze(data: T, axes: int64) -> (expanded: T) where T: data",
       UNSQUEEZE, SAMPLES({"inputs": {"data": [1, 2], "axes": [0, -1]}}), GRADIENT(Unsqueeze)),

/* ---- Copying ---- */

SINCE6(1, 13, 21, 23, 24, 25, "Transpose<perm?: ints>(data: T) -> (transposed: T) where T: data",
       "Puts the axes in another order, which by default is their reverse.", std_transpose,
       std_transpose_infer, GRADIENT(Transpose)),

#define BLOCKS(name, mode)                                                                         \
    name "<blocksize: int" mode ">(input: T[?, ?, ?, ?]) -> (output: T[?, ?, ?, ?]) where T: data"
#define BLOCK_MODE ", mode: string = \"DCR\""
#define BLOCK_SAMPLE                                                                               \
    SAMPLES({"attributes": {"blocksize": 2}, "inputs": {"input": {"shape": [1, 8, 2, 4]}}})
#define DEPTH_TO_SPACE(mode)                                                                       \
    BLOCKS("DepthToSpace", mode), "Moves an image's channels into square blocks of pixels.",       \
    std_depth_to_space, std_depth_to_space_infer, BLOCK_SAMPLE
SINCE1(1, DEPTH_TO_SPACE("")),
SINCE3(11, 13, 28, DEPTH_TO_SPACE(BLOCK_MODE)),

#define SPACE_TO_DEPTH(mode)                                                                       \
    BLOCKS("SpaceToDepth", mode), "Moves square blocks of an image's pixels into its channels.",   \
    std_space_to_depth, std_space_to_depth_infer, BLOCK_SAMPLE
SINCE2(1, 13, SPACE_TO_DEPTH("")),
SINCE1(28, SPACE_TO_DEPTH(BLOCK_MODE)),

SINCE2(8, 13, "Expand(input: T, shape: int64) -> (output: T) where T: data",
       "Broadcasts a tensor with a shape.", std_expand, std_expand_infer,
       SAMPLES({"inputs": {"input": [[1], [2]], "shape": [2, 1, 3]}}), GRADIENT(Expand)),

SINCE2(6, 13, "Tile(input: T, repeats: int64) -> (output: T) where T: data",
       "Repeats a tensor along each axis.", std_tile, std_tile_infer,
       SAMPLES({"inputs": {"input": [[1, 2], [3, 4]], "repeats": [2, 3]}}), GRADIENT(Tile)),

SINCE3(10, 11, 13,
       "Slice(data: T, starts: Tind, ends: Tind, axes?: Tind, steps?: Tind) -> (output: T) "
       "where T: data, Tind: int32 | int64",
       "A range of positions along some axes.", std_slice, std_slice_infer,
       SAMPLES({"inputs": {"data": [[1, 2, 3], [4, 5, 6]], "starts": [-1], "ends": [0],
                           "axes": [1], "steps": [-1]}}), GRADIENT(Slice)),

SINCE3(4, 11, 13, "Concat<axis: int>(inputs: T...) -> (concat_result: T) where T: data",
       "Joins tensors along an axis.", std_concat, std_concat_infer,
       SAMPLES({"attributes": {"axis": 0}, "inputs": {"inputs": [[1, 2], [3]]}},
               {"attributes": {"axis": 0}, "inputs": {"inputs": [["a"], ["b", "c"]]}}),
       GRADIENT(Concat)),

#define SPLIT(attributes, inputs)                                                                  \
    "Split<axis: int = 0" attributes ">(input: T" inputs ") -> (outputs: T...) where T: data",     \
    "Cuts a tensor along an axis, into parts of given or equal sizes.", std_split,                 \
    std_split_infer, GRADIENT(Split)
#define IN_TWO SAMPLES({"inputs": {"input": [1, 2, 3, 4]}, "outputs": ["outputs", "outputs"]})
SINCE2(2, 11, SPLIT(", split?: ints", ""), IN_TWO),
SINCE1(13, SPLIT("", ", split?: int64[?]"), IN_TWO),
SINCE1(18, SPLIT(", num_outputs?: int", ", split?: int64[?]"), IN_TWO),

#define PAD(inputs, types)                                                                         \
    "Pad<mode: string = \"constant\">(data: T, pads: int64, constant_value?: T" inputs ") "        \
    "-> (output: T) where T: data" types,                                                          \
    "Adds or crops a margin, by the mode: constant, reflect, edge or wrap.", std_pad,              \
    std_pad_infer, GRADIENT(Pad),                                                                  \
    SAMPLES({"inputs": {"data": [[1, 2], [3, 4]], "pads": [1, 0, 0, 2]}})
SINCE2(11, 13, PAD("", "")),
SINCE6(18, 19, 21, 23, 24, 25, PAD(", axes?: Tind", ", Tind: int32 | int64")),

SINCE1(14, "Trilu<upper: int = 1>(input: T[*S], k?: int64) -> (output: T[*S]) where T: data",
       "Keeps the upper or lower triangle of each matrix, from diagonal k.", std_trilu,
       std_trilu_infer, SAMPLES({"inputs": {"input": [[1, 2], [3, 4]], "k": 1}}), GRADIENT(Trilu)),

#define CODING "<axis: int = -1, bits?: int, radix?: int, group_size?: int"
SINCE1(29,
       "Pack" CODING ", output_type: int = 2>(X: uint8) -> (Y: TStorage) "
       "where TStorage: uint8 | uint32",
       "Packs small codes along an axis into words, by bits or as the digits of a radix.",
       std_pack_codes, std_pack_codes_infer,
       SAMPLES({"attributes": {"bits": 5}, "inputs": {"X": [1, 2, 3]}, "expected": {"Y": [65, 12]}},
               {"attributes": {"radix": 3, "group_size": 5, "output_type": 12, "axis": 0},
                "inputs": {"X": [[1, 2], [2, 0]]}})),
SINCE1(29,
       "Unpack" CODING ">(X: TStorage, count: int64) -> (Y: uint8) where TStorage: uint8 | uint32",
       "The reverse of Pack, which gives `count` codes along the axis.", std_unpack_codes,
       std_unpack_codes_infer,
       SAMPLES({"attributes": {"bits": 5}, "expected": {"Y": [1, 2, 3]},
                "inputs": {"X": {"dtype": "uint8", "data": [65, 12]}, "count": 3}})),

/* ---- Indexing ---- */

#define INDEXED " where T: data, Tind: int32 | int64"

SINCE3(1, 11, 13, "Gather<axis: int = 0>(data: T, indices: Tind) -> (output: T)" INDEXED,
       "The slices along an axis that the indices name.", std_gather, std_gather_infer,
       SAMPLES({"inputs": {"data": [[1, 2], [3, 4]], "indices": [1, -2, 1]}},
               {"inputs": {"data": ["a", "b"], "indices": [1, 1]}}), GRADIENT(Gather)),

SINCE2(11, 13,
       "GatherElements<axis: int = 0>(data: T, indices: Tind[*S]) -> (output: T[*S])" INDEXED,
       "One element for each index, which replaces its own coordinate along an axis.",
       std_gather_elements, std_gather_elements_infer,
       SAMPLES({"inputs": {"data": [[1, 2], [3, 4]], "indices": [[1, 0]]}}),
       GRADIENT(GatherElements)),

#define GATHER_ND(attributes)                                                                      \
    "GatherND" attributes "(data: T, indices: Tind) -> (output: T)" INDEXED,                       \
    "One slice for each tuple of indices.", std_gather_nd, std_gather_nd_infer, GRADIENT(GatherND),\
    SAMPLES({"inputs": {"data": [[1, 2], [3, 4]], "indices": [[1, 0], [0, 1]]}})
SINCE1(11, GATHER_ND("")),
SINCE3(12, 13, 29, GATHER_ND("<batch_dims: int = 0>")),

#define SCATTER_ELEMENTS(attributes)                                                               \
    "ScatterElements<axis: int = 0" attributes ">(data: T[*S], indices: Tind[*I], "                \
    "updates: T[*I]) -> (output: T[*S])" INDEXED,                                                  \
    "A copy with updates at the places that GatherElements would read.", std_scatter_elements,     \
    std_scatter_elements_infer, GRADIENT(ScatterElements),                                         \
    SAMPLES({"inputs": {"data": [[1, 2], [3, 4]], "indices": [[1, 0]], "updates": [[5, 6]]}})
SINCE2(11, 13, SCATTER_ELEMENTS("")),
SINCE3(16, 18, 29, SCATTER_ELEMENTS(", reduction: string = \"none\"")),

#define SCATTER_ND(attributes)                                                                     \
    "ScatterND" attributes "(data: T[*S], indices: Tind, updates: T) -> (output: T[*S])" INDEXED,  \
    "A copy with updates at the places that GatherND would read.", std_scatter_nd,                 \
    std_scatter_nd_infer, GRADIENT(ScatterND),                                                     \
    SAMPLES({"inputs": {"data": [[1, 2], [3, 4]], "indices": [[1]], "updates": [[5, 6]]}})
SINCE2(11, 13, SCATTER_ND("")),
SINCE3(16, 18, 29, SCATTER_ND("<reduction: string = \"none\">")),
