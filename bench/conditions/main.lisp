(declaim (optimize (speed 1) (debug 0)))

(define-condition note () ((n :initarg :n :reader note-n)))

(defconstant +times+ 500000)

(defun unheard (n)
  (signal 'note :n n)
  n)

(defun round-trip (n)
  (handler-bind ((note (lambda (c) (invoke-restart 'use-value (note-n c)))))
    (restart-case (unheard n)
      (use-value (value) value))))

(dolist (operation (list #'unheard #'round-trip))
  (let ((start (get-internal-real-time)))
    (dotimes (n +times+)
      (funcall operation n))
    (format t "~,3f~%" (/ (* (- (get-internal-real-time) start) 1d9) internal-time-units-per-second +times+))))
