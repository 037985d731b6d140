// IDAS has all of IDA's functions, for a larger state.
#include <idas/idas.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_dense.h>
#include <sunmatrix/sunmatrix_dense.h>

#include "work.h"

static int decay(double time, N_Vector y, N_Vector slope, N_Vector residual, void* data) {
    N_VLinearSum(1, slope, 1, y, residual);
    return 0;
}

static int integrand(double time, N_Vector y, N_Vector slope, N_Vector value, void* data) {
    N_VScale(1, y, value);
    return 0;
}

void work(void) {
    SUNContext context;
    MUST(SUNContext_Create(SUN_COMM_NULL, &context) == 0);
    N_Vector y = N_VNew_Serial(1, context), slope = N_VClone(y), area = N_VClone(y);
    N_VConst(1, y), N_VConst(-1, slope), N_VConst(0, area);
    void* solver = IDACreate(context);
    SUNMatrix matrix = SUNDenseMatrix(1, 1, context);
    double reached;
    MUST(IDAInit(solver, decay, 0, y, slope) == 0 && IDASStolerances(solver, 1e-8, 1e-8) == 0);
    MUST(IDASetLinearSolver(solver, SUNLinSol_Dense(y, matrix, context), matrix) == 0);
    MUST(IDAQuadInit(solver, integrand, area) == 0);
    MUST(IDASolve(solver, 1, &reached, y, slope, IDA_NORMAL) == 0);
    MUST(IDAGetQuad(solver, &reached, area) == 0);
    printf("y %.5f, and its integral %.5f\n", NV_Ith_S(y, 0), NV_Ith_S(area, 0));
}
