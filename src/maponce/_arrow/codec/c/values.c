/* Rearranging Python values. Python code can run in the midst of any of these, through a key's
 * `__eq__` or a finaliser, so they own what they hold and look at each size anew. */

#include "codec.h"

static PyObject *row_of(PyObject *names, PyObject *columns, Py_ssize_t at)
{
    PyObject *row = PyDict_New();
    for (Py_ssize_t field = 0, width = PyTuple_Size(names); row && field < width; field++) {
        PyObject *value = PyList_GetItem(PyTuple_GetItem(columns, field), at);
        Py_XINCREF(value);
        if (!value || PyDict_SetItem(row, PyTuple_GetItem(names, field), value) < 0)
            Py_CLEAR(row);
        Py_XDECREF(value);
    }
    return row;
}

/* rows_of(names, columns, count): a tuple of names, and a tuple of as many lists. */
PyObject *rows_of(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *names, *columns;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "O!O!n", &PyTuple_Type, &names, &PyTuple_Type, &columns, &count))
        return NULL;
    if (PyTuple_Size(names) != PyTuple_Size(columns))
        return PyErr_Format(PyExc_ValueError, "each column needs one name");
    PyObject *rows = PyList_New(count);
    for (Py_ssize_t at = 0; rows && at < count; at++) {
        PyObject *row = row_of(names, columns, at);
        if (!row || PyList_SetItem(rows, at, row) < 0)
            Py_CLEAR(rows);
    }
    return rows;
}

/* NULL with no exception set, if a row is no dict of `width` keys with this one among them. */
static PyObject *column_of(PyObject *rows, PyObject *key, Py_ssize_t width)
{
    Py_ssize_t count = PyTuple_Size(rows);
    PyObject *column = PyList_New(count);
    for (Py_ssize_t at = 0; column && at < count; at++) {
        PyObject *row = PyTuple_GetItem(rows, at);
        bool is_alike = PyDict_CheckExact(row) && PyDict_Size(row) == width;
        PyObject *value = is_alike ? PyDict_GetItemWithError(row, key) : NULL;
        Py_XINCREF(value);
        if (!value || PyList_SetItem(column, at, value) < 0)
            Py_CLEAR(column);
    }
    return column;
}

static bool are_empty_dicts(PyObject *rows)
{
    for (Py_ssize_t at = 0; at < PyTuple_Size(rows); at++) {
        PyObject *row = PyTuple_GetItem(rows, at);
        if (!PyDict_CheckExact(row) || PyDict_Size(row))
            return false;
    }
    return true;
}

static PyObject *columns_of_tuple(PyObject *rows)
{
    if (are_empty_dicts(rows))
        return PyDict_New();
    PyObject *first = PyTuple_GetItem(rows, 0);
    PyObject *keys = PyDict_CheckExact(first) && PyDict_Size(first) ? PyDict_Keys(first) : NULL;
    PyObject *columns = keys ? PyDict_New() : NULL;
    for (Py_ssize_t field = 0; columns && field < PyList_Size(keys); field++) {
        PyObject *key = PyList_GetItem(keys, field);
        PyObject *column = column_of(rows, key, PyList_Size(keys));
        if (!column || PyDict_SetItem(columns, key, column) < 0)
            Py_CLEAR(columns);
        Py_XDECREF(column);
    }
    Py_XDECREF(keys);
    return columns;
}

PyObject *columns_of(PyObject *Py_UNUSED(module), PyObject *list)
{
    PyObject *rows = PySequence_Tuple(list);
    PyObject *columns = rows ? columns_of_tuple(rows) : NULL;
    Py_XDECREF(rows);
    return columns || PyErr_Occurred() ? columns : Py_NewRef(Py_None);
}

PyObject *same_objects(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *these, *those;
    if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &these, &PyList_Type, &those))
        return NULL;
    Py_ssize_t count = PyList_Size(these);
    bool same = count == PyList_Size(those);
    for (Py_ssize_t at = 0; same && at < count; at++)
        same = PyList_GetItem(these, at) == PyList_GetItem(those, at);
    return PyBool_FromLong(same);
}

static inline bool is_immutable(PyObject *value)
{
    return PyUnicode_CheckExact(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
           value == Py_None || PyBool_Check(value) || PyBytes_CheckExact(value);
}

static PyObject *copy_value(PyObject *value, PyObject *copy_other);

static PyObject *copy_list(PyObject *list, PyObject *copy_other)
{
    PyObject *copy = PyList_GetSlice(list, 0, PY_SSIZE_T_MAX);
    for (Py_ssize_t at = 0, count = copy ? PyList_Size(copy) : 0; copy && at < count; at++) {
        PyObject *item = PyList_GetItem(copy, at);
        if (item && is_immutable(item))
            continue;
        if (!item || !(item = copy_value(item, copy_other)) || PyList_SetItem(copy, at, item) < 0)
            Py_CLEAR(copy);
    }
    return copy;
}

static PyObject *copy_dict(PyObject *dict, PyObject *copy_other)
{
    PyObject *copy = PyDict_Copy(dict), *key, *member;
    for (Py_ssize_t position = 0; copy && PyDict_Next(copy, &position, &key, &member);) {
        if (is_immutable(member))
            continue;
        if (!(member = copy_value(member, copy_other)) || PyDict_SetItem(copy, key, member) < 0)
            Py_CLEAR(copy);
        Py_XDECREF(member);
    }
    return copy;
}

static PyObject *copy_value(PyObject *value, PyObject *copy_other)
{
    bool is_list = PyList_CheckExact(value);
    if (!is_list && !PyDict_CheckExact(value))
        return PyObject_CallFunctionObjArgs(copy_other, value, NULL);
    if (Py_EnterRecursiveCall(" while copying a row"))
        return NULL;
    PyObject *copy = is_list ? copy_list(value, copy_other) : copy_dict(value, copy_other);
    Py_LeaveRecursiveCall();
    return copy;
}

PyObject *copy_nested(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *value, *copy_other;
    if (!PyArg_UnpackTuple(args, "copy_nested", 2, 2, &value, &copy_other))
        return NULL;
    return is_immutable(value) ? Py_NewRef(value) : copy_value(value, copy_other);
}
