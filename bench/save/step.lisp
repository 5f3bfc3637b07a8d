;; A body is a vector of x, y, vx, vy and hits, so that the file holds nothing but the function.
(defun step-bodies (bodies dt seed)
  (declare (simple-vector bodies) (double-float dt) (fixnum seed))
  (let ((score (rem seed 1000)))
    (loop for body of-type (simple-array double-float (5)) across bodies do
      (incf (aref body 3) (* 9.8d0 dt))
      (incf (aref body 0) (* (aref body 2) dt))
      (incf (aref body 1) (* (aref body 3) dt))
      (when (> (aref body 1) 480d0)
        (setf (aref body 1) 480d0
              (aref body 3) (* (aref body 3) -0.8d0))
        (incf (aref body 4)))
      (when (or (< (aref body 0) 0d0) (> (aref body 0) 640d0))
        (setf (aref body 2) (- (aref body 2)))
        (incf (aref body 4)))
      (incf score (aref body 4)))
    score))
