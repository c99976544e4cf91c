/* Reading the layouts of ../layouts.py, and making buffers for new arrays. */

#include "codec.h"

static int view_of(PyObject *buffer, Py_buffer *view)
{
    return buffer == Py_None ? 0 : PyObject_GetBuffer(buffer, view, PyBUF_SIMPLE);
}

static bool holds_bits(const Py_buffer *view, Py_ssize_t count)
{
    return (count + 7) / 8 <= view->len;
}

static bool holds(Py_ssize_t size, Py_ssize_t count, Py_ssize_t width)
{
    return width == 0 || (width > 0 && count <= size / width);
}

static bool is_sound(const Column *column)
{
    Py_ssize_t width = column->width, most = PY_SSIZE_T_MAX / 4;
    if (column->length < 0 || column->length > most || column->offset < 0 || column->offset > most)
        return false;
    Py_ssize_t end = column->length ? column->offset + column->length : 0;
    if (column->validity.buf && !holds_bits(&column->validity, end))
        return false;
    bool is_wide = width == 4 || width == 8;
    bool has_offsets = is_wide && (end == 0 || holds(column->offsets.len, end + 1, width));
    bool has_values = holds(column->data.len, end, width);
    switch (column->kind) {
    case NULLS: return true;
    case BOOLEANS: return holds_bits(&column->data, end);
    case SIGNED:
    case UNSIGNED: return (is_wide || width == 1 || width == 2) && has_values;
    case FLOATS: return is_wide && has_values;
    case OPAQUE: return width > 0 && has_values;
    case TEXTS:
    case BYTES: return has_offsets;
    case LISTS: return column->child_count == 1 && has_offsets;
    case FIXED_LISTS:
        return column->child_count == 1 && holds(column->children->length, end, width);
    case STRUCTS:
        for (Py_ssize_t field = 0; field < column->child_count; field++)
            if (column->children[field].length < column->length)
                return false;
        return PyTuple_Size(column->names) == column->child_count;
    }
    return false;
}

static int open_column(Column *column, PyObject *layout)
{
    int kind;
    PyObject *validity, *offsets, *data, *children;
    if (!PyArg_ParseTuple(layout, "Cny#O!nnOOOO", &kind, &column->width, &column->tag,
                          &column->tag_size, &PyTuple_Type, &column->names, &column->length,
                          &column->offset, &validity, &offsets, &data, &children))
        return -1;
    column->kind = (Kind)kind;
    if (view_of(validity, &column->validity) < 0 || view_of(offsets, &column->offsets) < 0 ||
        view_of(data, &column->data) < 0 ||
        !(column->children = open_columns(children, &column->child_count)))
        return -1;
    if (!is_sound(column)) {
        PyErr_SetString(PyExc_ValueError, "damaged Arrow data: a buffer is too short for its rows");
        return -1;
    }
    return 0;
}

Column *open_columns(PyObject *layouts, Py_ssize_t *count)
{
    if ((*count = PyTuple_Size(layouts)) < 0 || Py_EnterRecursiveCall(" in an Arrow type"))
        return NULL;
    Column *columns = PyMem_Calloc((size_t)*count, sizeof *columns);
    if (!columns)
        PyErr_NoMemory();
    for (Py_ssize_t at = 0; columns && at < *count; at++) {
        if (open_column(&columns[at], PyTuple_GetItem(layouts, at)) < 0) {
            close_columns(columns, *count);
            columns = NULL;
        }
    }
    Py_LeaveRecursiveCall();
    return columns;
}

void close_columns(Column *columns, Py_ssize_t count)
{
    for (Py_ssize_t at = 0; columns && at < count; at++) {
        PyBuffer_Release(&columns[at].validity);
        PyBuffer_Release(&columns[at].offsets);
        PyBuffer_Release(&columns[at].data);
        close_columns(columns[at].children, columns[at].child_count);
    }
    PyMem_Free(columns);
}

/* A `bytes` object for the caller to fill. Its contents are aligned for any number. */
PyObject *new_buffer(Py_ssize_t count, Py_ssize_t width, char **bytes)
{
    if (!holds(PY_SSIZE_T_MAX, count, width))
        return PyErr_NoMemory();
    PyObject *buffer = PyBytes_FromStringAndSize(NULL, count * width);
    if (buffer)
        *bytes = PyBytes_AS_STRING(buffer);
    return buffer;
}

/* A `bytes` object of `count` cleared bits. */
PyObject *new_bitmap(Py_ssize_t count, char **bytes)
{
    Py_ssize_t size = count / 8 + (count % 8 != 0);
    PyObject *bitmap = new_buffer(size, 1, bytes);
    if (bitmap)
        memset(*bytes, 0, (size_t)size);
    return bitmap;
}

/* Working memory, to be given to PyMem_Free. */
void *new_scratch(Py_ssize_t count, size_t width)
{
    bool fits = holds(PY_SSIZE_T_MAX, count, (Py_ssize_t)width);
    void *memory = fits ? PyMem_Malloc((size_t)count * width) : NULL;
    return memory ? memory : PyErr_NoMemory();
}
