/* Arrow cells to Python values. */

#include "text.h"

/* Making and freeing an int costs several times what sharing one does. The table covers the token
 * ids of the largest vocabularies, and is filled as they turn up. */
#define SHARED_INTS (1 << 18)
static PyObject *shared_ints[SHARED_INTS];

#define SCAN_AHEAD 8192 /* bytes, which are then still in the processor's nearest cache */

static inline bool is_within(Extent inner, Extent outer)
{
    return inner.start >= outer.start && inner.start + inner.count <= outer.start + outer.count;
}

static inline PyObject *int_of(int64_t number, bool is_signed)
{
    if ((uint64_t)number >= SHARED_INTS)
        return is_signed ? PyLong_FromLongLong(number)
                         : PyLong_FromUnsignedLongLong((uint64_t)number);
    PyObject *shared = shared_ints[number];
    if (!shared && !(shared = shared_ints[number] = PyLong_FromLongLong(number)))
        return NULL;
    Py_INCREF(shared);
    return shared;
}

static PyObject *decode_list(const Column *items, Extent extent);
static PyObject *decode_struct(const Column *column, Py_ssize_t row);

static inline PyObject *decode_cell(const Column *column, Py_ssize_t row)
{
    Extent extent;
    if (is_null(column, row))
        Py_RETURN_NONE;
    switch (column->kind) {
    case BOOLEANS: return PyBool_FromLong(boolean_at(column, row));
    case SIGNED: return int_of(load_integer(value_at(column, row), column->width, true), true);
    case UNSIGNED: return int_of(load_integer(value_at(column, row), column->width, false), false);
    case FLOATS: return PyFloat_FromDouble(float_at(column, row));
    case TEXTS:
        if (find_extent(column, row, &extent) < 0)
            return NULL;
        return text_of(bytes_at(column, extent), extent.count);
    case BYTES:
        if (find_extent(column, row, &extent) < 0)
            return NULL;
        return PyBytes_FromStringAndSize(bytes_at(column, extent), extent.count);
    case LISTS:
    case FIXED_LISTS:
        return find_extent(column, row, &extent) < 0 ? NULL : decode_list(column->children, extent);
    case STRUCTS: return decode_struct(column, row);
    default: return PyErr_Format(PyExc_TypeError, "cannot decode the kind %c", column->kind);
    }
}

static PyObject *decode_struct(const Column *column, Py_ssize_t row)
{
    PyObject *dict = PyDict_New();
    for (Py_ssize_t field = 0; dict && field < column->child_count; field++) {
        PyObject *value = decode_cell(&column->children[field], row);
        if (!value || PyDict_SetItem(dict, PyTuple_GET_ITEM(column->names, field), value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}

/* Inlined with a constant width, this is the loop that token ids take. */
ALWAYS_INLINE int fill_with_ints(PyObject **places, const char *bytes, Py_ssize_t count,
                                 Py_ssize_t width)
{
    for (Py_ssize_t at = 0; at < count; at++)
        if (!(places[at] = int_of(load_integer(bytes + at * width, width, true), true)))
            return -1;
    return 0;
}

static int fill_with_floats(PyObject **places, const Column *column, Extent cells)
{
    for (Py_ssize_t at = 0; at < cells.count; at++)
        if (!(places[at] = PyFloat_FromDouble(float_at(column, cells.start + at))))
            return -1;
    return 0;
}

/* Strings lie end to end, so one scan shows for many of them that they are ASCII. */
static int fill_with_texts(PyObject **places, const Column *column, Extent cells)
{
    Extent last, text, ascii = {0, 0};
    if (find_extent(column, cells.start + cells.count - 1, &last) < 0)
        return -1;
    for (Py_ssize_t at = 0; at < cells.count; at++) {
        if (find_extent(column, cells.start + at, &text) < 0)
            return -1;
        const char *bytes = bytes_at(column, text);
        if (!is_within(text, ascii)) {
            Py_ssize_t ahead = Py_MIN(last.start + last.count - text.start, SCAN_AHEAD);
            Py_ssize_t scanned = text.count ? Py_MAX(text.count, ahead) : 0;
            ascii = (Extent){text.start, ascii_prefix(bytes, scanned)};
        }
        places[at] = is_within(text, ascii) ? ascii_text(bytes, text.count)
                                            : PyUnicode_DecodeUTF8(bytes, text.count, NULL);
        if (!places[at])
            return -1;
    }
    return 0;
}

/* Put some cells into a new list, from its place `first` on. */
static int fill(PyObject *list, Py_ssize_t first, const Column *column, Extent cells)
{
    if (!cells.count)
        return 0;
    PyObject **places = PySequence_Fast_ITEMS(list) + first;
    if (column->kind == SIGNED && !column->validity.buf) {
        const char *bytes = value_at(column, cells.start);
        switch (column->width) {
        case 1: return fill_with_ints(places, bytes, cells.count, 1);
        case 4: return fill_with_ints(places, bytes, cells.count, 4);
        case 8: return fill_with_ints(places, bytes, cells.count, 8);
        }
    }
    if (column->kind == FLOATS && !column->validity.buf)
        return fill_with_floats(places, column, cells);
    if (column->kind == TEXTS && !column->validity.buf)
        return fill_with_texts(places, column, cells);
    for (Py_ssize_t at = 0; at < cells.count; at++)
        if (!(places[at] = decode_cell(column, cells.start + at)))
            return -1;
    return 0;
}

static PyObject *decode_list(const Column *items, Extent extent)
{
    PyObject *list = PyList_New(extent.count);
    if (list && fill(list, 0, items, extent) < 0)
        Py_CLEAR(list);
    return list;
}

static Py_ssize_t total_length(const Column *chunks, Py_ssize_t count)
{
    Py_ssize_t total = 0;
    for (Py_ssize_t at = 0; at < count && total < PY_SSIZE_T_MAX / 2; at++)
        total += chunks[at].length;
    return total;
}

PyObject *decode(PyObject *Py_UNUSED(module), PyObject *layouts)
{
    Py_ssize_t count, first = 0;
    Column *chunks = open_columns(layouts, &count);
    int was_collecting = PyGC_Disable(); /* so that no Python code sees a list half filled */
    PyObject *list = chunks ? PyList_New(total_length(chunks, count)) : NULL;
    for (Py_ssize_t at = 0; list && at < count; first += chunks[at++].length)
        if (fill(list, first, &chunks[at], (Extent){0, chunks[at].length}) < 0)
            Py_CLEAR(list);
    if (was_collecting)
        PyGC_Enable();
    close_columns(chunks, count);
    return list;
}

/* The functions below return 1 if a value is exactly what decoding would give, and else 0. They
 * look only at built-in types, so no Python code runs and the value cannot change meanwhile. */

static int cell_is(const Column *column, Py_ssize_t row, PyObject *value);

static inline int float_is(double stored, PyObject *value)
{
    if (!PyFloat_CheckExact(value))
        return 0;
    double given = PyFloat_AS_DOUBLE(value);
    return !memcmp(&stored, &given, sizeof stored);
}

/* A shortcut for token ids and vectors, which spares most of their items a call of `cell_is`. */
static inline bool is_same_number(const Column *column, Py_ssize_t row, PyObject *value)
{
    if (column->kind == FLOATS)
        return float_is(float_at(column, row), value);
    int64_t number = load_integer(value_at(column, row), column->width, true);
    return (uint64_t)number < SHARED_INTS && shared_ints[number] == value;
}

static int cells_are(const Column *column, Extent cells, PyObject *list, Py_ssize_t first)
{
    int same = 1;
    bool are_numbers = (column->kind == SIGNED || column->kind == FLOATS) && !column->validity.buf;
    for (Py_ssize_t at = 0; same == 1 && at < cells.count; at++) {
        PyObject *value = PyList_GET_ITEM(list, first + at);
        Py_ssize_t row = cells.start + at;
        if (!are_numbers || !is_same_number(column, row, value))
            same = cell_is(column, row, value);
    }
    return same;
}

static int integer_is(int64_t number, bool is_signed, PyObject *value)
{
    PyObject *stored = int_of(number, is_signed);
    if (!stored)
        return -1;
    int same = PyLong_CheckExact(value) ? PyObject_RichCompareBool(stored, value, Py_EQ) : 0;
    Py_DECREF(stored);
    return same;
}

static int bytes_are(const Column *column, Extent extent, PyObject *value)
{
    const char *bytes = bytes_at(column, extent);
    size_t size = (size_t)extent.count;
    if (column->kind == BYTES)
        return PyBytes_CheckExact(value) && PyBytes_GET_SIZE(value) == extent.count &&
               !memcmp(PyBytes_AS_STRING(value), bytes, size);
    if (!PyUnicode_CheckExact(value) || utf8_size(value) != extent.count)
        return PyErr_Occurred() ? -1 : 0;
    if (PyUnicode_IS_ASCII(value))
        return !memcmp(PyUnicode_DATA(value), bytes, size);
    char *spelled = new_scratch(extent.count, 1);
    if (!spelled)
        return -1;
    write_utf8(spelled, value);
    int same = !memcmp(spelled, bytes, size);
    PyMem_Free(spelled);
    return same;
}

static int struct_is(const Column *column, Py_ssize_t row, PyObject *value)
{
    PyObject *key, *member;
    Py_ssize_t position = 0;
    int same = PyDict_CheckExact(value) && PyDict_GET_SIZE(value) == column->child_count;
    for (Py_ssize_t field = 0; same == 1 && PyDict_Next(value, &position, &key, &member); field++) {
        if (!is_name(key, PyTuple_GET_ITEM(column->names, field)))
            return 0;
        same = cell_is(&column->children[field], row, member);
    }
    return same;
}

static int cell_is(const Column *column, Py_ssize_t row, PyObject *value)
{
    Extent extent;
    bool is_signed = column->kind == SIGNED;
    if (is_null(column, row))
        return value == Py_None;
    switch (column->kind) {
    case BOOLEANS: return value == (boolean_at(column, row) ? Py_True : Py_False);
    case SIGNED:
    case UNSIGNED:
        return integer_is(load_integer(value_at(column, row), column->width, is_signed), is_signed,
                          value);
    case FLOATS: return float_is(float_at(column, row), value);
    case TEXTS:
    case BYTES: return find_extent(column, row, &extent) < 0 ? -1 : bytes_are(column, extent, value);
    case LISTS:
    case FIXED_LISTS:
        if (find_extent(column, row, &extent) < 0)
            return -1;
        if (!PyList_CheckExact(value) || PyList_GET_SIZE(value) != extent.count)
            return 0;
        return cells_are(column->children, extent, value, 0);
    case STRUCTS: return struct_is(column, row, value);
    default: return 0;
    }
}

PyObject *decodes_to(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *layouts, *values;
    Py_ssize_t count, first = 0;
    if (!PyArg_ParseTuple(args, "OO!", &layouts, &PyList_Type, &values))
        return NULL;
    Column *chunks = open_columns(layouts, &count);
    int same = chunks ? total_length(chunks, count) == PyList_GET_SIZE(values) : -1;
    for (Py_ssize_t at = 0; same == 1 && at < count; first += chunks[at++].length)
        same = cells_are(&chunks[at], (Extent){0, chunks[at].length}, values, first);
    close_columns(chunks, count);
    return same < 0 ? NULL : PyBool_FromLong(same);
}
