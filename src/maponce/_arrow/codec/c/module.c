/* The extension module. ../_extension.pyi gives its signatures. */

#include "codec.h"

static PyMethodDef functions[] = {
    {"call_each", call_each, METH_VARARGS, NULL},
    {"columns_of", columns_of, METH_O, NULL},
    {"decode", decode, METH_O, NULL},
    {"decodes_to", decodes_to, METH_VARARGS, NULL},
    {"encode", encode, METH_VARARGS, NULL},
    {"make_rows", make_rows, METH_VARARGS, NULL},
    {"row_keys", row_keys, METH_VARARGS, NULL},
    {"rows_of", rows_of, METH_VARARGS, NULL},
    {"same_objects", same_objects, METH_VARARGS, NULL},
    {"take_copies", take_copies, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "maponce._arrow.codec._extension",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__extension(void)
{
    PyObject *module = PyModule_Create(&definition);
    PyObject *gatherer = module ? PyType_FromSpec(&gatherer_spec) : NULL;
    if (!gatherer || PyModule_AddObjectRef(module, "Gatherer", gatherer) < 0 ||
        add_row_type(module) < 0 || add_stand_ins(module) < 0 ||
        PyModule_AddStringConstant(module, "SOURCE_DIGEST", Py_STRINGIFY(SOURCE_DIGEST)) < 0)
        Py_CLEAR(module);
    Py_XDECREF(gatherer);
    return module;
}
