/* Python values to the buffers of an Arrow array, one level of nesting at a time.
 *
 * Only built-in types are looked into, and the garbage collector is paused. So no Python code runs,
 * no list can change while it is read, and borrowed references stay good.
 *
 * Each function returns `(type, length, buffers, children)`. It declines values by returning NULL
 * with no exception set. */

#include "text.h"

#define DEEPEST 32

/* Values that lie side by side, such as the items of one list. They are read where they are. */
typedef struct {
    PyObject **start, **stop;
} Stretch;

/* All the values of one level. */
typedef struct {
    const Stretch *stretches;
    Py_ssize_t stretch_count, count;
    int depth, int_width;
} Cells;

#define FOR_EACH_CELL(cell, cells)                                                                 \
    for (const Stretch *in = (cells).stretches; in < (cells).stretches + (cells).stretch_count;    \
         in++)                                                                                     \
        for (PyObject **cell = in->start, **stop = in->stop; cell < stop; cell++)

static PyObject *encode_cells(Cells cells);

static PyObject *validity_of(Cells cells, bool has_nulls)
{
    if (!has_nulls)
        Py_RETURN_NONE;
    char *bits;
    Py_ssize_t at = 0;
    PyObject *bitmap = new_bitmap(cells.count, &bits);
    if (!bitmap)
        return NULL;
    FOR_EACH_CELL(cell, cells) {
        if (*cell != Py_None)
            set_bit(bits, at);
        at++;
    }
    return bitmap;
}

/* Takes over the reference to `data`, as Py_BuildValue's "N" does throughout. */
static PyObject *flat_array(const char *type, Cells cells, bool has_nulls, PyObject *data)
{
    return Py_BuildValue("sn(NN)()", type, cells.count, validity_of(cells, has_nulls), data);
}

static PyObject *abandon(PyObject *buffer)
{
    Py_XDECREF(buffer);
    return NULL;
}

static PyObject *encode_booleans(Cells cells)
{
    char *bits;
    bool has_nulls = false;
    Py_ssize_t at = 0;
    PyObject *data = new_bitmap(cells.count, &bits);
    if (!data)
        return NULL;
    FOR_EACH_CELL(cell, cells) {
        if (*cell == Py_True)
            set_bit(bits, at);
        else if (*cell == Py_None)
            has_nulls = true;
        else if (*cell != Py_False)
            return abandon(data);
        at++;
    }
    return flat_array("bool", cells, has_nulls, data);
}

/* False if the int needs more than 64 bits. One of a single digit is read without a call. */
static inline bool read_int(PyObject *value, int64_t *number)
{
    PyLongObject *whole = (PyLongObject *)value;
#if PY_VERSION_HEX >= 0x030C0000
    if (PyUnstable_Long_IsCompact(whole)) {
        *number = PyUnstable_Long_CompactValue(whole);
        return true;
    }
#else
    if (Py_SIZE(whole) >= -1 && Py_SIZE(whole) <= 1) {
        *number = Py_SIZE(whole) * (int64_t)whole->ob_digit[0];
        return true;
    }
#endif
    int overflow;
    *number = PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow;
}

/* Inlined with a constant width, this is the loop that token ids take. */
ALWAYS_INLINE PyObject *encode_integers(Cells cells, const char *type, int width)
{
    char *next;
    bool has_nulls = false;
    int64_t highest = INT64_MAX >> (64 - 8 * width);
    PyObject *data = new_buffer(cells.count, width, &next);
    if (!data)
        return NULL;
    FOR_EACH_CELL(cell, cells) {
        int64_t number = 0;
        if (*cell == Py_None)
            has_nulls = true;
        else if (!PyLong_CheckExact(*cell) || !read_int(*cell, &number) || number > highest ||
                 number < -highest - 1)
            return abandon(data);
        next = append(next, &number, width);
    }
    return flat_array(type, cells, has_nulls, data);
}

static PyObject *encode_floats(Cells cells)
{
    char *bytes;
    bool has_nulls = false;
    PyObject *data = new_buffer(cells.count, sizeof(double), &bytes);
    if (!data)
        return NULL;
    double *next = (double *)bytes;
    FOR_EACH_CELL(cell, cells) {
        if (PyFloat_CheckExact(*cell)) {
            *next++ = PyFloat_AS_DOUBLE(*cell);
        } else if (*cell == Py_None) {
            *next++ = 0;
            has_nulls = true;
        } else {
            return abandon(data);
        }
    }
    return flat_array("float64", cells, has_nulls, data);
}

/* How many bytes or items a value holds, or -1 if it is not of the type. */
static inline Py_ssize_t size_of(PyObject *value, PyTypeObject *type)
{
    if (type == &PyUnicode_Type)
        return PyUnicode_CheckExact(value) ? utf8_size(value) : -1;
    bool is_alike = Py_TYPE(value) == type || (type == &PyList_Type && PyTuple_CheckExact(value));
    return is_alike ? Py_SIZE(value) : -1;
}

static PyObject *offsets_of(Cells cells, PyTypeObject *type, int32_t *total, bool *has_nulls)
{
    char *bytes;
    PyObject *offsets = new_buffer(cells.count + 1, sizeof(int32_t), &bytes);
    if (!offsets)
        return NULL;
    int32_t *next = (int32_t *)bytes, edge = *next++ = 0;
    FOR_EACH_CELL(cell, cells) {
        Py_ssize_t size = *cell == Py_None ? 0 : size_of(*cell, type);
        if (size < 0 || size > INT32_MAX - edge)
            return abandon(offsets);
        *has_nulls |= *cell == Py_None;
        *next++ = edge += (int32_t)size;
    }
    *total = edge;
    return offsets;
}

static PyObject *encode_strings(Cells cells, PyTypeObject *type)
{
    char *next;
    int32_t total;
    bool has_nulls = false, is_text = type == &PyUnicode_Type;
    PyObject *offsets = offsets_of(cells, type, &total, &has_nulls);
    PyObject *data = offsets ? new_buffer(total, 1, &next) : NULL;
    if (!data)
        return abandon(offsets);
    FOR_EACH_CELL(cell, cells) {
        if (*cell != Py_None)
            next = is_text ? write_utf8(next, *cell)
                           : append(next, PyBytes_AS_STRING(*cell), PyBytes_GET_SIZE(*cell));
    }
    return Py_BuildValue("sn(NNN)()", is_text ? "string" : "binary", cells.count,
                         validity_of(cells, has_nulls), offsets, data);
}

static PyObject *encode_lists(Cells cells)
{
    int32_t total;
    bool has_nulls = false;
    PyObject *offsets = offsets_of(cells, &PyList_Type, &total, &has_nulls);
    Stretch *lists = offsets ? new_scratch(cells.count, sizeof *lists) : NULL, *next = lists;
    if (!lists)
        return abandon(offsets);
    FOR_EACH_CELL(cell, cells) {
        if (*cell != Py_None && Py_SIZE(*cell)) {
            PyObject **items = PySequence_Fast_ITEMS(*cell);
            *next++ = (Stretch){items, items + Py_SIZE(*cell)};
        }
    }
    PyObject *child =
        encode_cells((Cells){lists, next - lists, total, cells.depth + 1, cells.int_width});
    PyMem_Free(lists);
    if (!child)
        return abandon(offsets);
    return Py_BuildValue("sn(NN)(N)", "list", cells.count, validity_of(cells, has_nulls), offsets,
                         child);
}

/* Put each dict's values into `members`, field after field. Fails unless all have these keys. */
static bool spread_dicts(Cells cells, PyObject *names, PyObject **members, bool *has_nulls)
{
    Py_ssize_t width = PyList_GET_SIZE(names), at = 0;
    for (Py_ssize_t field = 0; field < width; field++)
        if (size_of(PyList_GET_ITEM(names, field), &PyUnicode_Type) < 0)
            return false;
    FOR_EACH_CELL(cell, cells) {
        PyObject *dict = *cell, *key, *member = Py_None;
        Py_ssize_t position = 0;
        if (dict == Py_None)
            *has_nulls = true;
        else if (!PyDict_CheckExact(dict) || PyDict_GET_SIZE(dict) != width)
            return false;
        for (Py_ssize_t field = 0; field < width; field++) {
            if (dict != Py_None && PyDict_Next(dict, &position, &key, &member) &&
                !is_name(key, PyList_GET_ITEM(names, field)))
                return false;
            members[field * cells.count + at] = member;
        }
        at++;
    }
    return true;
}

static PyObject *encode_values(PyObject **values, Py_ssize_t count, int depth, int int_width)
{
    Stretch all = {values, count ? values + count : values};
    return encode_cells((Cells){&all, 1, count, depth, int_width});
}

static PyObject *encode_dicts(Cells cells, PyObject *first)
{
    bool has_nulls = false;
    Py_ssize_t width = PyDict_GET_SIZE(first);
    PyObject *names = width ? PyDict_Keys(first) : NULL, *children = NULL;
    PyObject **members = names ? new_scratch(cells.count, (size_t)width * sizeof *members) : NULL;
    if (members && spread_dicts(cells, names, members, &has_nulls))
        children = PyTuple_New(width);
    for (Py_ssize_t field = 0; children && field < width; field++) {
        PyObject **values = members + field * cells.count;
        PyObject *child = encode_values(values, cells.count, cells.depth + 1, cells.int_width);
        PyTuple_SET_ITEM(children, field, child);
        if (!child)
            Py_CLEAR(children);
    }
    PyMem_Free(members);
    if (!children)
        return abandon(names);
    return Py_BuildValue("Nn(N)N", names, cells.count, validity_of(cells, has_nulls), children);
}

static PyObject *first_present(Cells cells)
{
    FOR_EACH_CELL(cell, cells) {
        if (*cell != Py_None)
            return *cell;
    }
    return Py_None;
}

static PyObject *encode_cells(Cells cells)
{
    PyObject *first = first_present(cells);
    PyTypeObject *type = Py_TYPE(first);
    if (cells.depth > DEEPEST)
        return NULL;
    if (first == Py_None)
        return Py_BuildValue("sn(O)()", "null", cells.count, Py_None);
    if (type == &PyBool_Type)
        return encode_booleans(cells);
    if (type == &PyLong_Type)
        return cells.int_width == 1   ? encode_integers(cells, "int8", 1)
               : cells.int_width == 4 ? encode_integers(cells, "int32", 4)
                                      : encode_integers(cells, "int64", 8);
    if (type == &PyFloat_Type)
        return encode_floats(cells);
    if (type == &PyUnicode_Type || type == &PyBytes_Type)
        return encode_strings(cells, type);
    if (type == &PyList_Type || type == &PyTuple_Type)
        return encode_lists(cells);
    return type == &PyDict_Type ? encode_dicts(cells, first) : NULL;
}

PyObject *encode(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *list;
    int int_width = 8;
    if (!PyArg_ParseTuple(args, "O!|i", &PyList_Type, &list, &int_width))
        return NULL;
    int was_collecting = PyGC_Disable();
    PyObject **values = PySequence_Fast_ITEMS(list);
    PyObject *array = encode_values(values, PyList_GET_SIZE(list), 0, int_width);
    if (was_collecting)
        PyGC_Enable();
    return array || PyErr_Occurred() ? array : Py_NewRef(Py_None);
}
