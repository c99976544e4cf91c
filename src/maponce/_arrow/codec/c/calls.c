/* The loop that calls a mapped function. */

#include "codec.h"

/* Call the function on the next value of each iterator. NULL with no exception set, at the end. */
static PyObject *call_next(PyObject *function, PyObject *iterators, Py_ssize_t width)
{
    PyObject *arguments, *result = NULL;
    if (width == 1) {
        if ((arguments = PyIter_Next(PyTuple_GET_ITEM(iterators, 0))))
            result = PyObject_CallOneArg(function, arguments);
    } else {
        arguments = PyTuple_New(width);
        for (Py_ssize_t at = 0; arguments && at < width; at++) {
            PyObject *argument = PyIter_Next(PyTuple_GET_ITEM(iterators, at));
            if (!argument || PyTuple_SetItem(arguments, at, argument) < 0)
                Py_CLEAR(arguments);
        }
        if (arguments)
            result = PyObject_CallObject(function, arguments);
    }
    Py_XDECREF(arguments);
    return result;
}

/* Takes over the result. A dict that the function still holds may be filled again, so it is copied. */
static int keep(PyObject *results, PyObject *result)
{
    if (PyDict_CheckExact(result) && Py_REFCNT(result) > 1) {
        PyObject *held = result;
        result = PyDict_Copy(held);
        Py_DECREF(held);
    }
    int status = result ? PyList_Append(results, result) : -1;
    Py_XDECREF(result);
    return status;
}

/* call_each(function, iterators, results, stop), where `iterators` is a tuple. */
PyObject *call_each(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *function, *iterators, *results, *stop, *result;
    if (!PyArg_ParseTuple(args, "OO!O!O", &function, &PyTuple_Type, &iterators, &PyList_Type,
                          &results, &stop))
        return NULL;
    Py_ssize_t width = PyTuple_Size(iterators);
    for (Py_ssize_t at = 0; at < width; at++)
        if (!PyIter_Check(PyTuple_GET_ITEM(iterators, at)))
            return PyErr_Format(PyExc_TypeError, "each argument needs an iterator");
    while (width && (result = call_next(function, iterators, width)))
        if (keep(results, result) < 0 || PyObject_IsTrue(stop))
            break;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
