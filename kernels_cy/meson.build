# The micro-kernels, once per instruction set. The choice among them is made at run time.
isas = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  avx512 = avx2 + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  isas += {'avx2': avx2, 'avx512': avx512, 'avx512vnni': avx512 + ['-mavx512vnni']}
elif host_machine.cpu_family() == 'aarch64'
  isas += {'neon': []}
endif

libm = meson.get_compiler('c').find_library('m', required: false)
threads = dependency('threads')
numpy_path = run_command(python, '-Pc', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
numpy = declare_dependency(compile_args: ['-I' + numpy_path, '-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION'])

simd = include_directories('simd')
dispatch = files('simd/dispatch.c')
# Loops are vectorised by hand, and a multiply and add are fused only where the source says so.
as_written = ['-ffp-contract=off', '-fno-math-errno', '-fno-tree-vectorize', '-fno-tree-slp-vectorize']

micro = []
foreach isa, flags : isas
  micro += static_library(
    'micro_' + isa,
    'simd/micro.c',
    c_args: flags + ['-DISA=' + isa, '-DISA_' + isa] + as_written,
    override_options: ['optimization=2'],
  )
endforeach

cython_args = [
  '-I', meson.project_source_root(),
  '-X', 'boundscheck=False,wraparound=False,cdivision=True,auto_pickle=False,binding=False,infer_types=True',
]
declarations = files('fixed_point.pxd', 'micro.pxd', 'product.pxd', 'step.pxd')

modules = {
  'allocation': [],
  'attention': [],
  'axis': [],
  'choice': [],
  'elementwise': [],
  'errors': [],
  'hybrid': [],
  'integer_rows': [],
  'integer_windows': [],
  'lstm': [],
  'mappings': [],
  'movement': [],
  'noise': [],
  'numbers': [],
  'product': [],
  'runner': ['pool.c'],
  'scalar': [],
  'step': dispatch,
  'view': [],
  'windows': [],
  'winograd': [],
}
# These leave their loops to the compiler's vectoriser, and must round exactly as written.
plain_loops = ['hybrid', 'integer_rows', 'integer_windows', 'noise', 'scalar']

cython = find_program('cython')
foreach name, sources : modules
  generated = custom_target(
    input: name + '.pyx',
    output: name + '.c',
    depend_files: declarations,
    command: [cython, '-3', cython_args, '@INPUT@', '-o', '@OUTPUT@'],
  )
  python.extension_module(
    name,
    [generated, sources],
    link_with: name == 'step' ? micro : [],
    dependencies: [threads, libm, numpy],
    c_args: name in plain_loops ? ['-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math'] : [],
    override_options: ['optimization=' + (name in plain_loops ? '3' : '2')],
    install: true,
    subdir: 'kernels_cy',
  )
endforeach

python.install_sources('__init__.py', 'parameters.py', subdir: 'kernels_cy')
