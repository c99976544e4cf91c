/* What the files of the extension share. Each function has a twin in ../plain, which says what it
 * must do. A function that fails sets an exception, and returns NULL or -1. */

#ifndef MAPONCE_CODEC_H
#define MAPONCE_CODEC_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if PY_BIG_ENDIAN
#error "the compiled codec is for little-endian machines"
#endif

/* For a loop that is quick only if its callers' constants, such as a width, are folded into it. */
#define ALWAYS_INLINE static inline Py_ALWAYS_INLINE

/* How a column's cells are stored. ../layouts.py uses the same letters. */
typedef enum {
    NULLS = 'n',
    BOOLEANS = '?',
    SIGNED = 'i',
    UNSIGNED = 'u',
    FLOATS = 'f',
    OPAQUE = 'x', /* of a fixed width; it can be keyed and gathered, but not decoded */
    TEXTS = 's',
    BYTES = 'b',
    LISTS = 'l',
    FIXED_LISTS = 'w',
    STRUCTS = 'r',
} Kind;

/* An Arrow array whose buffers are known to be long enough. Its offsets are still unchecked. */
typedef struct Column {
    Kind kind;
    Py_ssize_t width; /* in bytes, of a value or an offset; in items, of a fixed list */
    Py_ssize_t length, offset;
    Py_buffer validity, offsets, data;
    const char *tag; /* what a cell starts with in a row key */
    Py_ssize_t tag_size;
    PyObject *names; /* of a struct's fields */
    Py_ssize_t child_count;
    struct Column *children;
} Column;

/* A stretch of the bytes or items that a column's cells point into. */
typedef struct {
    Py_ssize_t start, count;
} Extent;

/* columns.c. A column borrows from its layout, which must outlive it. */
Column *open_columns(PyObject *layouts, Py_ssize_t *count);
void close_columns(Column *columns, Py_ssize_t count);
PyObject *new_buffer(Py_ssize_t count, Py_ssize_t width, char **bytes);
PyObject *new_bitmap(Py_ssize_t count, char **bytes);
void *new_scratch(Py_ssize_t count, size_t width);

/* The module's functions, by file. */
PyObject *decode(PyObject *module, PyObject *layouts);
PyObject *decodes_to(PyObject *module, PyObject *args);
PyObject *encode(PyObject *module, PyObject *args);
PyObject *row_keys(PyObject *module, PyObject *args);
extern PyType_Spec gatherer_spec;

PyObject *rows_of(PyObject *module, PyObject *args);
PyObject *columns_of(PyObject *module, PyObject *rows);
PyObject *same_objects(PyObject *module, PyObject *args);
PyObject *take_copies(PyObject *module, PyObject *args);

int add_row_type(PyObject *module);
bool is_row(PyObject *value);
PyObject *take_edits(PyObject *row, Py_ssize_t holders);
PyObject *make_rows(PyObject *module, PyObject *args);

int add_stand_ins(PyObject *module);
PyObject *call_each(PyObject *module, PyObject *args);

static inline bool bit_at(const void *bitmap, Py_ssize_t at)
{
    return ((const uint8_t *)bitmap)[at >> 3] >> (at & 7) & 1;
}

static inline void set_bit(char *bitmap, Py_ssize_t at)
{
    ((uint8_t *)bitmap)[at >> 3] |= (uint8_t)(1 << (at & 7));
}

static inline bool is_null(const Column *column, Py_ssize_t row)
{
    const void *validity = column->validity.buf;
    return column->kind == NULLS || (validity && !bit_at(validity, column->offset + row));
}

static inline bool boolean_at(const Column *column, Py_ssize_t row)
{
    return bit_at(column->data.buf, column->offset + row);
}

static inline const char *value_at(const Column *column, Py_ssize_t row)
{
    return (const char *)column->data.buf + (column->offset + row) * column->width;
}

/* A buffer from outside may not be aligned, so numbers are read with memcpy. */
#define RETURN_LOADED(type, bytes)                                                                 \
    do {                                                                                           \
        type loaded;                                                                               \
        memcpy(&loaded, bytes, sizeof loaded);                                                     \
        return loaded;                                                                             \
    } while (0)

/* An unsigned number from 2**63 up comes out negative. */
static inline int64_t load_integer(const char *bytes, Py_ssize_t width, bool is_signed)
{
    switch (is_signed ? -width : width) {
    case -1: RETURN_LOADED(int8_t, bytes);
    case -2: RETURN_LOADED(int16_t, bytes);
    case -4: RETURN_LOADED(int32_t, bytes);
    case 1: RETURN_LOADED(uint8_t, bytes);
    case 2: RETURN_LOADED(uint16_t, bytes);
    case 4: RETURN_LOADED(uint32_t, bytes);
    default: RETURN_LOADED(int64_t, bytes);
    }
}

static inline double float_at(const Column *column, Py_ssize_t row)
{
    if (column->width == 4)
        RETURN_LOADED(float, value_at(column, row));
    RETURN_LOADED(double, value_at(column, row));
}

/* Find the bytes or items of a cell. No offset is read anywhere else, so each one is checked. */
static inline int find_extent(const Column *column, Py_ssize_t row, Extent *extent)
{
    Py_ssize_t width = column->width, at = column->offset + row;
    if (column->kind == FIXED_LISTS) {
        *extent = (Extent){at * width, width};
        return 0;
    }
    const char *offsets = (const char *)column->offsets.buf + at * width;
    int64_t start = load_integer(offsets, width, true);
    int64_t stop = load_integer(offsets + width, width, true);
    Py_ssize_t end = column->kind == LISTS ? column->children->length : column->data.len;
    if (start < 0 || stop < start || stop > end) {
        PyErr_Format(PyExc_ValueError,
                     "damaged Arrow data: a cell runs from %lld to %lld, of %zd values",
                     (long long)start, (long long)stop, end);
        return -1;
    }
    *extent = (Extent){(Py_ssize_t)start, (Py_ssize_t)(stop - start)};
    return 0;
}

static inline const char *bytes_at(const Column *column, Extent extent)
{
    return extent.count ? (const char *)column->data.buf + extent.start : "";
}

#endif
