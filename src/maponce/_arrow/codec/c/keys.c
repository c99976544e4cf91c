/* Row keys. They are stored, and docs/format.md gives their grammar. */

#include "codec.h"

#define XXH_INLINE_ALL
#include <arrow/vendored/xxhash/xxhash.h>

#define ROOM (1 << 14)
#define NUMBER_SIZE 9 /* a tag, and eight bytes */

/* A row is spelled into `bytes` and hashed in one go. Only a long one goes through `stream`. */
typedef struct {
    XXH3_state_t stream;
    bool is_streaming;
    Py_ssize_t used;
    char bytes[ROOM];
} Spelling;

static void flush(Spelling *row)
{
    if (!row->is_streaming)
        XXH3_128bits_reset(&row->stream);
    XXH3_128bits_update(&row->stream, row->bytes, (size_t)row->used);
    row->is_streaming = true;
    row->used = 0;
}

static inline void put(Spelling *row, const char *bytes, Py_ssize_t size)
{
    if (size > ROOM - row->used) {
        flush(row);
        XXH3_128bits_update(&row->stream, bytes, (size_t)size);
    } else {
        memcpy(row->bytes + row->used, bytes, (size_t)size);
        row->used += size;
    }
}

static inline void put_number(Spelling *row, char tag, int64_t number)
{
    if (NUMBER_SIZE > ROOM - row->used)
        flush(row);
    char *next = row->bytes + row->used;
    row->used += NUMBER_SIZE;
    *next = tag;
    memcpy(next + 1, &number, sizeof number);
}

static XXH128_hash_t finish(Spelling *row)
{
    if (!row->is_streaming)
        return XXH3_128bits(row->bytes, (size_t)row->used);
    flush(row);
    return XXH3_128bits_digest(&row->stream);
}

/* Numbers that lie side by side. The functions that take them are inlined with constant widths. */
typedef struct {
    const char *bytes;
    Py_ssize_t count, width;
    bool is_signed;
} Numbers;

/* Put each number in `size` bytes, after the tag if that is not 0. A float has that size already. */
ALWAYS_INLINE void put_numbers(Spelling *row, Numbers numbers, char tag, Py_ssize_t size)
{
    Py_ssize_t step = (tag != 0) + size;
    while (numbers.count) {
        if (step > ROOM - row->used)
            flush(row);
        Py_ssize_t fitting = Py_MIN(numbers.count, (ROOM - row->used) / step);
        char *next = row->bytes + row->used;
        for (Py_ssize_t at = 0; at < fitting; at++, next += step, numbers.bytes += numbers.width) {
            int64_t number = load_integer(numbers.bytes, numbers.width, numbers.is_signed);
            if (tag)
                *next = tag;
            memcpy(next + (tag != 0), &number, (size_t)size);
        }
        row->used += fitting * step;
        numbers.count -= fitting;
    }
}

/* Put a list of integers in its packed form, and say whether all were small enough for that. */
ALWAYS_INLINE bool put_packed(Spelling *row, Numbers numbers)
{
    uint64_t excess = 0;
    for (Py_ssize_t at = 0; at < numbers.count; at++) {
        uint64_t number = (uint64_t)load_integer(numbers.bytes + at * numbers.width, numbers.width,
                                                 numbers.is_signed);
        excess |= numbers.is_signed ? (number + (UINT64_C(1) << 31)) >> 32 : number >> 31;
    }
    if (excess)
        return false;
    put_number(row, 'p', numbers.count);
    put_numbers(row, numbers, 0, sizeof(int32_t));
    return true;
}

/* Token ids and vectors take this way. False if nothing has been put. */
static bool put_list_of_numbers(Spelling *row, const Column *items, Extent extent)
{
    Kind kind = items->kind;
    Py_ssize_t count = extent.count, width = items->width;
    if (!count || (kind != SIGNED && kind != UNSIGNED && kind != FLOATS))
        return false;
    for (Py_ssize_t at = 0; items->validity.buf && at < count; at++)
        if (is_null(items, extent.start + at))
            return false;
    const char *bytes = value_at(items, extent.start);
    if (kind == FLOATS) {
        put_number(row, 'l', count);
        if (width == 4)
            put_numbers(row, (Numbers){bytes, count, 4, true}, 'f', 4);
        else
            put_numbers(row, (Numbers){bytes, count, 8, true}, 'd', 8);
        return true;
    }
    switch (kind == SIGNED ? width : 0) {
    case 1: return put_packed(row, (Numbers){bytes, count, 1, true});
    case 4: return put_packed(row, (Numbers){bytes, count, 4, true});
    case 8: return put_packed(row, (Numbers){bytes, count, 8, true});
    default: return put_packed(row, (Numbers){bytes, count, width, kind == SIGNED});
    }
}

static int put_cell(Spelling *row, const Column *column, Py_ssize_t at)
{
    Extent extent;
    if (is_null(column, at)) {
        put(row, "n", 1);
        return 0;
    }
    switch (column->kind) {
    case BOOLEANS: put(row, boolean_at(column, at) ? "T" : "F", 1); return 0;
    case SIGNED:
    case UNSIGNED: {
        bool is_signed = column->kind == SIGNED;
        int64_t number = load_integer(value_at(column, at), column->width, is_signed);
        put_number(row, is_signed || number >= 0 ? 'i' : 'u', number);
        return 0;
    }
    case TEXTS:
    case BYTES:
        if (find_extent(column, at, &extent) < 0)
            return -1;
        put_number(row, column->kind == TEXTS ? 's' : 'b', extent.count);
        put(row, bytes_at(column, extent), extent.count);
        return 0;
    case LISTS:
    case FIXED_LISTS:
        if (find_extent(column, at, &extent) < 0)
            return -1;
        if (put_list_of_numbers(row, column->children, extent))
            return 0;
        put_number(row, 'l', extent.count);
        for (Py_ssize_t item = 0; item < extent.count; item++)
            if (put_cell(row, column->children, extent.start + item) < 0)
                return -1;
        return 0;
    case STRUCTS:
        put(row, column->tag, column->tag_size);
        for (Py_ssize_t field = 0; field < column->child_count; field++)
            if (put_cell(row, &column->children[field], at) < 0)
                return -1;
        return 0;
    default:
        put(row, column->tag, column->tag_size);
        put(row, value_at(column, at), column->width);
        return 0;
    }
}

static int write_keys(const Column *columns, Py_ssize_t width, const char *head,
                      Py_ssize_t head_size, char *keys, Py_ssize_t count)
{
    Spelling row;
    XXH3_INITSTATE(&row.stream);
    for (Py_ssize_t column = 0; column < width; column++) {
        if (columns[column].length != count) {
            PyErr_Format(PyExc_ValueError, "every column must have %zd rows", count);
            return -1;
        }
    }
    for (Py_ssize_t at = 0; at < count; at++) {
        row.is_streaming = false;
        row.used = 0;
        put(&row, head, head_size);
        for (Py_ssize_t column = 0; column < width; column++)
            if (put_cell(&row, &columns[column], at) < 0)
                return -1;
        XXH128_hash_t key = finish(&row);
        memcpy(keys + 16 * at, &key.high64, 8);
        memcpy(keys + 16 * at + 8, &key.low64, 8);
    }
    return 0;
}

/* row_keys(layouts, head, keys): fill `keys` with 16 bytes a row. Each row starts with `head`. */
PyObject *row_keys(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *layouts;
    const char *head;
    Py_ssize_t head_size, width;
    Py_buffer keys;
    if (!PyArg_ParseTuple(args, "Oy#w*", &layouts, &head, &head_size, &keys))
        return NULL;
    Column *columns = open_columns(layouts, &width);
    int status = columns ? write_keys(columns, width, head, head_size, keys.buf, keys.len / 16) : -1;
    close_columns(columns, width);
    PyBuffer_Release(&keys);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}
