! Keeps Fortran's run-time library busy: formatted input and output, array intrinsics and complex arithmetic.
program work
  implicit none
  character(len=400) :: line
  real(8) :: a(24, 24), total
  complex(8) :: z
  integer :: round, rounds

  call get_command_argument(1, line)
  read (line, *) rounds
  total = 0
  do round = 1, rounds
    call random_number(a)
    a = matmul(transpose(a), cshift(a, round, 2))
    write (line, '(12es20.10, i8, a)') a(1:12, 1), round, ' done'
    read (line, *) a(1:12, 2)
    z = sqrt(cmplx(a(1, 2), a(2, 2), 8))**a(3, 2)
    total = total + abs(z) + sum(pack(a, a > 6)) + gamma(a(4, 2)) + index(adjustl(trim(line)), 'done')
  end do
  print *, total
end program work
